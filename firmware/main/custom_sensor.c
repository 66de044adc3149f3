/* Read your sensor here. `tinyml upgrade` keeps your changes to this file. */
#include "custom_sensor.h"

const char *custom_sensor_open(const tinyml_task *task) {
    (void)task;
    return "the task's sensor has no driver: write one in firmware/main/custom_sensor.c";
}

const char *custom_sensor_read(float *readings, size_t *sample_count) {
    (void)readings;
    *sample_count = 0;
    return NULL;
}
