/* Passes blocking jobs from the main task to the background task. */
#ifndef WORK_QUEUE_H
#define WORK_QUEUE_H

#include <stdbool.h>

#define WORK_QUEUE_CAPACITY 8

typedef const char *work_function(void *context); /* returns an error message, or NULL */
typedef void work_callback(void *context, const char *error);

/* Queues a job: `run` executes in the background task, in submission order, and `on_complete` then
 * in the main task. Do not access `context` in between. Returns false if the queue is full. */
bool work_queue_submit_job(work_function *run, work_callback *on_complete, void *context);

/* Returns the number of jobs whose callback has not yet returned. */
int work_queue_get_pending_count(void);

/* Calls the callbacks of all finished jobs. Call it from the main task. */
void work_queue_dispatch_callbacks(void);

/* Runs the oldest job, if any. Call it from the background task. */
void work_queue_run_job(void);

#endif
