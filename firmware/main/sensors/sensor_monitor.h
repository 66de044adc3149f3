/* Warns about lost samples, and about a sensor whose signal is constant. */
#ifndef SENSOR_MONITOR_H
#define SENSOR_MONITOR_H

#include "board.h"

/* Initialize it with zeros. */
typedef struct {
    int16_t last_sample[TINYML_MAX_CHANNELS];
    uint32_t constant_count; /* consecutive samples equal to `last_sample`, up to a second */
    bool is_dead;
    uint64_t lost_count, reported_lost_count; /* in samples */
    uint32_t cooldown_samples;                /* until losses may be reported again */
} sensor_monitor;

/* Updates `monitor` with a non-empty `block`, and prints any warning. */
void sensor_monitor_check_block(sensor_monitor *monitor, const tinyml_sensor *sensor,
                                const board_block *block);

static inline const char *sensor_get_name(const tinyml_sensor *sensor) {
    if (sensor->kind == TINYML_CHANNELS) return "sensor";
    return sensor->kind == TINYML_IMU ? "IMU" : "microphone";
}

#endif
