/* Logs events as rows of logs/<session>.csv. A row stays queued in RAM until it is on the card. */
#ifndef EVENT_LOG_H
#define EVENT_LOG_H

#include "tinyml/detector.h"

/* ---- For the main task ---- */

/* Queues an event that has ended. `clip_number` identifies its saved audio, or is 0. */
void event_log_add_event(const tinyml_task *task, const tinyml_event *event, uint32_t clip_number);

uint32_t event_log_get_pending_count(void);

/* Returns the number of events dropped because the queue was full. */
uint64_t event_log_get_lost_count(void);

/* Returns whether rows are queued and the last write, if any, succeeded. */
bool event_log_is_busy(void);

/* ---- For the background task ---- */

/* Writes the queued rows. After a failure, it retries at most every 3 s. */
void event_log_flush_rows(void);

#endif
