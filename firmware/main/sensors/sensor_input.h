/* The microphone, the IMU and a custom sensor, with the task that was compiled in for each, if any. */
#ifndef SENSOR_INPUT_H
#define SENSOR_INPUT_H

#include "sensors/sample_ring_buffer.h"
#include "sensors/sensor_monitor.h"
#include "tinyml/detector.h"

#define INPUT_COUNT 3

typedef struct {
    const tinyml_sensor *sensor; /* NULL for a custom sensor that has no task */
    const tinyml_task *task; /* or NULL */
    tinyml_detector *(*start_detector)(const tinyml_kernels *kernels);
    const tinyml_kernels *kernels; /* the set that passed the golden vectors, or NULL */
    bool is_open, has_ended;
    const char *error;    /* of the last open or read, or NULL */
    int64_t sample_count; /* read since boot */
    uint32_t last_attempt_ms;
    sensor_monitor monitor;
    sample_ring_buffer history;
} sensor_input;

extern sensor_input sensor_inputs[INPUT_COUNT]; /* indexed by tinyml_sensor_kind */

/* Loops over the inputs that have a task, as `sensor_input *input`. */
#define FOR_EACH_TASK_INPUT(input)                                                          \
    for (sensor_input *input = sensor_inputs; input < sensor_inputs + INPUT_COUNT; input++) \
        if (input->task)

/* Assigns every task to its input, and selects the first kernels that pass its golden vectors:
 * SIMD, unless `portable_only` is set, then portable. Returns an error message, or NULL. */
const char *input_init_tasks(bool portable_only);

/* Returns the input whose task is called `task_name`, or NULL. */
sensor_input *input_find_by_task(const char *task_name);

/* Starts capture unless it is running. On failure, returns false and sets `input->error`. */
bool input_open_sensor(sensor_input *input);

/* Reads the next block into `block` and `input->history`, and returns whether there was one.
 * A failure sets `input->error`. A failed sensor that has a task is reopened every 3 s. */
bool input_read_block(sensor_input *input, board_block *block);

/* Returns whether the sensor is open and its signal has not ended. */
bool input_is_active(const sensor_input *input);

/* Returns the duration of the labeled window of the input's model. The input must have a task. */
uint32_t input_get_window_ms(const sensor_input *input);

#endif
