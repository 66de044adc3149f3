/* The sample format that a task was trained on. A board must configure its sensor to match. */
#ifndef TINYML_SENSOR_H
#define TINYML_SENSOR_H

#include <stdint.h>

typedef enum {
    TINYML_MICROPHONE, /* one channel of int16 */
    TINYML_IMU,        /* acceleration x, y, z in mg, then angular velocity in 0.1 degree/s */
    TINYML_CHANNELS    /* any other sensor; the task's `channels` give the units */
} tinyml_sensor_kind;

#define TINYML_MAX_CHANNELS 32
#define TINYML_IMU_CHANNELS 6

/* A reading in `unit` is `offset + step * sample`, where |sample| <= limit. */
typedef struct {
    const char *name, *unit; /* UTF-8; the unit may be empty */
    float offset, step;
    int16_t limit;
} tinyml_channel;

typedef struct {
    tinyml_sensor_kind kind;
    uint16_t channels; /* 1 to TINYML_MAX_CHANNELS */
    uint16_t rate_hz;
    uint16_t acc_range_g;
    uint16_t gyro_range_dps; /* 0 if the task uses no gyroscope; those channels must then be 0 */
} tinyml_sensor;

#endif
