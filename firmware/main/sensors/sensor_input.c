#include "sensors/sensor_input.h"

#include <string.h>

#include "common_macros.h"
#include "console.h"
#include "custom_sensor.h"
#include "tinyml/golden.h"

#define RETRY_INTERVAL_MS 3000 /* for a failed sensor, which may be reconnected */
#define CUSTOM_BLOCK_VALUES 256

#define STRINGIFY(tokens) #tokens
#define TASK_HEADER(name) STRINGIFY(name/task.h)
#define DEFINE_START_FUNCTION(function, name)                         \
    static tinyml_detector *function(const tinyml_kernels *kernels) { \
        static TINYML_TASK_SYMBOL(name, state) state;                 \
        return TINYML_TASK_SYMBOL(name, start)(&state, kernels);      \
    }

#include TASK_HEADER(TINYML_TASK)
DEFINE_START_FUNCTION(start_first_task, TINYML_TASK)
#ifdef TINYML_SECOND_TASK
#include TASK_HEADER(TINYML_SECOND_TASK)
DEFINE_START_FUNCTION(start_second_task, TINYML_SECOND_TASK)
#endif

static const struct {
    const tinyml_task *task;
    tinyml_detector *(*start_detector)(const tinyml_kernels *kernels);
} LINKED_TASKS[] = {
    {&TINYML_TASK_SYMBOL(TINYML_TASK, task), start_first_task},
#ifdef TINYML_SECOND_TASK
    {&TINYML_TASK_SYMBOL(TINYML_SECOND_TASK, task), start_second_task},
#endif
};

/* The self-test uses these settings for a sensor that has no task. */
static const tinyml_sensor DEFAULT_MICROPHONE = {TINYML_MICROPHONE, 1, 16000, 0, 0};
static const tinyml_sensor DEFAULT_IMU = {TINYML_IMU, 6, 50, 2, 250};

sensor_input sensor_inputs[INPUT_COUNT] = {
    [TINYML_MICROPHONE] = {.sensor = &DEFAULT_MICROPHONE},
    [TINYML_IMU] = {.sensor = &DEFAULT_IMU},
};

/* Selects `kernels` for `input` if they pass the golden vectors, and returns whether they did. */
static bool try_kernels(sensor_input *input, const tinyml_kernels *kernels) {
    const char *failed_stage = tinyml_golden_fault(input->start_detector(kernels));
    if (failed_stage) {
        console_print_line("warning: golden vectors differ in %s with the %s kernels", failed_stage,
                           kernels->name);
    } else {
        console_print_line("golden vectors match with the %s kernels", kernels->name);
        input->kernels = kernels;
    }
    return !failed_stage;
}

const char *input_init_tasks(bool portable_only) {
    const char *error = NULL;
    for (int i = 0; i < ARRAY_LENGTH(LINKED_TASKS); i++) {
        const tinyml_task *task = LINKED_TASKS[i].task;
        sensor_input *input = &sensor_inputs[task->sensor.kind];
        if (input->task) return "both tasks use the same sensor: build only one of them";
        *input = (sensor_input){
            .sensor = &task->sensor, .task = task, .start_detector = LINKED_TASKS[i].start_detector};
        if (!portable_only && try_kernels(input, &tinyml_vector)) continue;
        if (try_kernels(input, &tinyml_portable)) continue;
        error = "stopped, because this build's outputs differ from the evaluated model's: "
                "run `tinyml headers` and rebuild";
    }
    return error;
}

sensor_input *input_find_by_task(const char *task_name) {
    FOR_EACH_TASK_INPUT(input) {
        if (!strcmp(input->task->name, task_name)) return input;
    }
    return NULL;
}

bool input_open_sensor(sensor_input *input) {
    if (!input->is_open) {
        bool is_custom = input->sensor->kind == TINYML_CHANNELS;
        input->error = is_custom ? custom_sensor_open(input->task) : board_open(input->sensor);
        input->is_open = !input->error;
        input->last_attempt_ms = board_ms();
    }
    return input->is_open;
}

bool input_is_active(const sensor_input *input) { return input->is_open && !input->has_ended; }

static const char *read_sensor(const sensor_input *input, board_block *block) {
    static int16_t samples[CUSTOM_BLOCK_VALUES];
    float readings[CUSTOM_BLOCK_VALUES];
    size_t channel_count = input->sensor->channels;
    if (input->sensor->kind != TINYML_CHANNELS) return board_read(input->sensor, block);
    *block = (board_block){.samples = samples, .count = CUSTOM_BLOCK_VALUES / channel_count};
    const char *error = custom_sensor_read(readings, &block->count);
    for (size_t i = 0; !error && i < block->count * channel_count; i += channel_count) {
        tinyml_convert_readings(input->task, readings + i, samples + i);
    }
    return error;
}

bool input_read_block(sensor_input *input, board_block *block) {
    bool should_retry =
        input->error && input->task && board_ms() - input->last_attempt_ms >= RETRY_INTERVAL_MS;
    if (should_retry && input_open_sensor(input)) {
        console_print_line("the %s has reconnected", sensor_get_name(input->sensor));
    }
    if (!input_is_active(input)) return false;
    if ((input->error = read_sensor(input, block))) {
        input->is_open = false;
        input->last_attempt_ms = board_ms();
        input->history.contiguous_count = 0;
        return false;
    }
    input->has_ended = block->ended;
    if (!block->count) return false;
    input->sample_count += (int64_t)block->count;
    sensor_monitor_check_block(&input->monitor, input->sensor, block);
    sample_ring_write_block(&input->history, block);
    return true;
}

uint32_t input_get_window_ms(const sensor_input *input) {
    const tinyml_task *task = input->task;
    uint64_t length = task->frame_length + (task->labeled_window_length - 1) * task->hop_length;
    return (uint32_t)(length * 1000 / task->sensor.rate_hz);
}
