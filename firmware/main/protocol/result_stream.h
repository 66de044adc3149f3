/* A detector's outputs, buffered for the host to fetch. Integers are little-endian.
 *
 *     every step:        'S', int8 logits [classes], uint32 anomaly distance
 *     every ended event: 'E', uint8 label index, uint32 start_ms, uint32 end_ms, uint16 score */
#ifndef RESULT_STREAM_H
#define RESULT_STREAM_H

#include "tinyml/detector.h"

/* Discards all results, and starts capturing the events of `task`. Without `should_buffer`,
 * results only contribute to the checksum. */
void result_stream_start_capture(const tinyml_task *task, bool should_buffer);

/* Stops capturing events. Buffered results can still be fetched. */
void result_stream_stop_capture(void);

/* A detector's `on_frame` callback. It ignores frames whose `logits` are NULL. */
void result_stream_add_step(const tinyml_detector *detector, const int8_t *column,
                            const int8_t *logits);

/* Adds `event` if it has ended and `task` is being captured. */
void result_stream_add_event(const tinyml_task *task, const tinyml_event *event);

uint32_t result_stream_get_pending_bytes(void);

/* Returns the CRC-32 of all results since the capture started. */
uint32_t result_stream_get_checksum(void);

/* Responds to the pending request with a byte that is 1 if more results may follow, uint32
 * `elapsed_ms`, and as many buffered bytes as fit. Returns an error message instead if the buffer
 * has overflowed, and otherwise NULL. */
const char *result_stream_send_response(bool is_running, uint32_t elapsed_ms);

#endif
