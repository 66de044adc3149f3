#include "storage/work_queue.h"

#include "queue.h"

typedef struct {
    work_function *run;
    work_callback *on_complete;
    void *context;
    const char *error;
} work_item;

static work_item submitted_items[WORK_QUEUE_CAPACITY], finished_items[WORK_QUEUE_CAPACITY];
static queue submitted = QUEUE_INITIALIZER(submitted_items);
static queue finished = QUEUE_INITIALIZER(finished_items);
static int pending_count; /* covers both queues, so neither can overflow */

bool work_queue_submit_job(work_function *run, work_callback *on_complete, void *context) {
    if (pending_count == WORK_QUEUE_CAPACITY) return false;
    pending_count++;
    return queue_push_item(&submitted, &(work_item){run, on_complete, context, NULL});
}

int work_queue_get_pending_count(void) { return pending_count; }

void work_queue_dispatch_callbacks(void) {
    for (work_item *job; (job = queue_peek_item(&finished));) {
        job->on_complete(job->context, job->error);
        queue_pop_item(&finished);
        pending_count--;
    }
}

void work_queue_run_job(void) {
    work_item *oldest = queue_peek_item(&submitted);
    if (!oldest) return;
    work_item job = *oldest;
    queue_pop_item(&submitted);
    job.error = job.run(job.context);
    queue_push_item(&finished, &job);
}
