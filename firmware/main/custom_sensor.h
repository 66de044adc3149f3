/* The driver of a task whose sensor is neither the microphone nor the IMU. Both functions run in
 * the main task, and return an error message for the user, or NULL. After an error, the firmware
 * opens the sensor again every 3 s. */
#ifndef CUSTOM_SENSOR_H
#define CUSTOM_SENSOR_H

#include "tinyml/detector.h"

/* Starts to sample `task->channels` at `task->sensor.rate_hz`. It may block briefly. */
const char *custom_sensor_open(const tinyml_task *task);

/* Writes up to `*sample_count` new samples to `readings` [*sample_count][task->channel_count], in
 * their channels' units, and sets `*sample_count` to their number. It must not block. */
const char *custom_sensor_read(float *readings, size_t *sample_count);

#endif
