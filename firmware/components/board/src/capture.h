/* A sensor driver, as capture.c uses it. All three functions run in the sensor's capture task. */
#ifndef CAPTURE_H
#define CAPTURE_H

#include "board.h"

#define MAX_BLOCK_VALUES 320 /* the limit on block_length * channels */
#define MAX_POLLED_RATE_HZ 200 /* a faster IMU is read through its FIFO */

typedef struct {
    const char *name;
    size_t block_length; /* in samples */
    const char *(*start_capture)(const tinyml_sensor *sensor); /* returns an error, or NULL */
    /* Waits for the next block [block_length][channels], and returns whether it arrived. Adds the
     * number of dropped samples to `*position`. */
    bool (*read_block)(int16_t *samples, uint32_t *position);
    void (*stop_capture)(void); /* follows every start, even one that failed */
    const char *timeout_error;  /* reported when blocks stop arriving */
} capture_source;

extern const capture_source microphone_source, imu_source, imu_fifo_source;

#endif
