/* Every sensor has a capture task on core 0, which queues blocks for the main task. A block carries
 * its position in the signal, so a gap is detected whatever its cause, at the correct sample. */
#include "capture.h"

#include <stdatomic.h>

#include "freertos/FreeRTOS.h"
#include "freertos/queue.h"
#include "freertos/semphr.h"
#include "freertos/task.h"

#define WARMUP_MS 500   /* this much signal is discarded after a start */
#define BUFFER_MS 300   /* the main task may lag by this much without losing samples */
#define TIMEOUT_MS 1000 /* a sensor has failed if no block arrives for this long */

enum { CORE = 0, PRIORITY = 10, STACK_BYTES = 5120 };

typedef struct {
    uint32_t position; /* of its first sample */
    _Alignas(16) int16_t samples[MAX_BLOCK_VALUES];
} capture_block;

typedef struct {
    const capture_source *source;
    tinyml_sensor sensor;
    QueueHandle_t blocks;
    SemaphoreHandle_t start_requested, start_finished;
    TaskHandle_t task;
    const char *_Atomic error;   /* NULL while capturing */
    uint32_t write_position;     /* of the capture task */
    uint32_t read_position;      /* of the main task */
    capture_block current_block; /* the result of board_read() points into it */
} capture_state;

static capture_state captures[2]; /* indexed by tinyml_sensor_kind */

static uint32_t count_blocks(const capture_state *capture, uint32_t duration_ms) {
    uint32_t divisor = 1000 * capture->source->block_length;
    return (duration_ms * capture->sensor.rate_hz + divisor - 1) / divisor;
}

static void capture_until_timeout(capture_state *capture) {
    capture_block block, oldest_block;
    uint32_t warmup_block_count = count_blocks(capture, WARMUP_MS), warmup_position = 0;
    uint32_t last_block_ms = board_ms();
    while (board_ms() - last_block_ms < TIMEOUT_MS) {
        uint32_t *position = warmup_block_count ? &warmup_position : &capture->write_position;
        if (!capture->source->read_block(block.samples, position)) continue;
        last_block_ms = board_ms();
        if (warmup_block_count) {
            warmup_block_count--;
            continue;
        }
        block.position = capture->write_position;
        capture->write_position += capture->source->block_length;
        while (!xQueueSend(capture->blocks, &block, 0)) {
            xQueueReceive(capture->blocks, &oldest_block, 0);
        }
    }
}

/* The task starts the sensor itself, so that the driver's interrupts stay on this core too. */
static void run_capture_task(void *argument) {
    capture_state *capture = argument;
    for (;;) {
        xSemaphoreTake(capture->start_requested, portMAX_DELAY);
        const char *error = capture->error = capture->source->start_capture(&capture->sensor);
        xSemaphoreGive(capture->start_finished);
        if (!error) capture_until_timeout(capture);
        capture->source->stop_capture();
        if (!error) capture->error = capture->source->timeout_error;
    }
}

/* After a failure, the objects already created are kept, and the next call creates the others. */
static bool create_capture_task(capture_state *capture, const tinyml_sensor *sensor) {
    capture->source = sensor->kind == TINYML_MICROPHONE     ? &microphone_source
                      : sensor->rate_hz > MAX_POLLED_RATE_HZ ? &imu_fifo_source
                                                             : &imu_source;
    capture->sensor = *sensor;
    size_t value_count = capture->source->block_length * sensor->channels;
    size_t block_bytes = offsetof(capture_block, samples) + value_count * sizeof(int16_t);
    size_t block_count = count_blocks(capture, BUFFER_MS) + 1;
    if (!capture->blocks) capture->blocks = xQueueCreate(block_count, block_bytes);
    if (!capture->start_requested) capture->start_requested = xSemaphoreCreateBinary();
    if (!capture->start_finished) capture->start_finished = xSemaphoreCreateBinary();
    return capture->blocks && capture->start_requested && capture->start_finished &&
           xTaskCreatePinnedToCore(run_capture_task, capture->source->name, STACK_BYTES, capture,
                                   PRIORITY, &capture->task, CORE) == pdPASS;
}

const char *board_open(const tinyml_sensor *sensor) {
    capture_state *capture = &captures[sensor->kind];
    if (capture->task && !capture->error) return NULL;
    if (!capture->task && !create_capture_task(capture, sensor)) {
        return "out of memory for the sensor's capture task and buffer";
    }
    xSemaphoreGive(capture->start_requested);
    xSemaphoreTake(capture->start_finished, portMAX_DELAY);
    return capture->error;
}

const char *board_read(const tinyml_sensor *sensor, board_block *block) {
    capture_state *capture = &captures[sensor->kind];
    *block = (board_block){.samples = capture->current_block.samples};
    if (!capture->task) return "the sensor is not open";
    if (!xQueueReceive(capture->blocks, &capture->current_block, 0)) return capture->error;
    block->count = capture->source->block_length;
    block->lost = capture->current_block.position - capture->read_position;
    capture->read_position = capture->current_block.position + block->count;
    return NULL;
}
