#include "protocol/result_stream.h"

#include "crc32.h"
#include "protocol/serial_protocol.h"
#include "queue.h"

static uint8_t pending_items[8192];
static queue pending_bytes = QUEUE_INITIALIZER(pending_items);
static const tinyml_task *captured_task;
static bool is_buffering, has_overflowed;
static uint32_t checksum;

void result_stream_start_capture(const tinyml_task *task, bool should_buffer) {
    pending_bytes.pop_count = pending_bytes.push_count;
    captured_task = task;
    is_buffering = should_buffer;
    has_overflowed = false;
    checksum = 0;
}

void result_stream_stop_capture(void) { captured_task = NULL; }

static void append_integer(uint32_t value, int byte_count) {
    for (; byte_count--; value >>= 8) {
        uint8_t byte = (uint8_t)value;
        checksum = crc32_add_bytes(checksum, &byte, 1);
        if (is_buffering && !queue_push_item(&pending_bytes, &byte)) has_overflowed = true;
    }
}

void result_stream_add_step(const tinyml_detector *detector, const int8_t *column,
                            const int8_t *logits) {
    (void)column;
    if (!logits) return;
    append_integer('S', 1);
    int class_count = detector->task->rule.class_count;
    for (int i = 0; i < class_count; i++) append_integer((uint8_t)logits[i], 1);
    append_integer(detector->anomaly_distance, 4);
}

void result_stream_add_event(const tinyml_task *task, const tinyml_event *event) {
    if (task != captured_task || !event->ended) return;
    uint32_t label_index = 0;
    while (task->labels[label_index] != event->label) label_index++;
    append_integer('E', 1);
    append_integer(label_index, 1);
    append_integer((uint32_t)event->start_ms, 4);
    append_integer((uint32_t)event->end_ms, 4);
    append_integer((uint32_t)event->score, 2);
}

uint32_t result_stream_get_pending_bytes(void) { return queue_get_length(&pending_bytes); }
uint32_t result_stream_get_checksum(void) { return checksum; }

const char *result_stream_send_response(bool is_running, uint32_t elapsed_ms) {
    uint8_t payload[PROTOCOL_MAX_PAYLOAD_BYTES];
    size_t length = 1 + sizeof elapsed_ms;
    if (has_overflowed) return "the result buffer overflowed before the host fetched it";
    for (uint8_t *byte; length < sizeof payload && (byte = queue_peek_item(&pending_bytes));) {
        payload[length++] = *byte;
        queue_pop_item(&pending_bytes);
    }
    payload[0] = is_running || queue_get_length(&pending_bytes);
    memcpy(payload + 1, &elapsed_ms, sizeof elapsed_ms);
    protocol_send_response(NULL, payload, length);
    return NULL;
}
