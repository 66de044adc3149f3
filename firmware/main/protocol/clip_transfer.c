#include "protocol/clip_transfer.h"

#include <stdio.h>
#include <string.h>

#include "protocol/serial_protocol.h"
#include "queue.h"

#define TIMEOUT_MS 5000
#define MAX_POLL_INTERVAL_MS 1000
#define CHUNK_HEADER_BYTES 5
#define SESSION_RANGE 1000000000 /* nine digits, as on a card */
#define NO_JOB_ERROR "no transfer is in progress: send `job` first"
#define SLOW_HOST_ERROR "the computer did not fetch it in time"

typedef struct {
    clip_request clip;
    bool is_deletion;
} transfer_job;

static transfer_job job_items[8];
static queue jobs = QUEUE_INITIALIZER(job_items);
static bool is_attached;
static uint32_t last_activity_ms;
static char warning[128];

/* These describe the oldest job, from its announcement to the host until its completion. */
static bool is_announced;
static char path[CLIP_PATH_BYTES];
static clip_encoder encoder;

/* There are no logs to number the session by, so all its digits are random. */
static const char *get_session_name(void) {
    static char name[24];
    if (*name) return name;
    sprintf(name, SESSION_PREFIX "%09lu", (unsigned long)(board_random() % SESSION_RANGE));
    return name;
}

static void complete_oldest_job(const char *error) {
    clip_request clip = ((transfer_job *)queue_peek_item(&jobs))->clip;
    queue_pop_item(&jobs);
    is_announced = false;
    clip.on_complete(&clip, path, error);
}

void clip_transfer_attach_host(void) {
    if (!is_attached) *warning = '\0';
    is_attached = true;
    last_activity_ms = board_ms();
}

void clip_transfer_detach_host(void) {
    is_attached = false;
    while (clip_transfer_has_jobs()) complete_oldest_job(CLIP_TRANSFER_DETACHED_ERROR);
}

bool clip_transfer_is_attached(void) { return is_attached; }
bool clip_transfer_has_jobs(void) { return queue_get_length(&jobs); }

static void submit_job(const clip_request *clip, bool is_deletion) {
    char unused_path[CLIP_PATH_BYTES];
    const char *error = NULL;
    if (!is_attached) {
        error = CLIP_TRANSFER_DETACHED_ERROR;
    } else if (!clip_format_path(clip, get_session_name(), unused_path)) {
        error = CLIP_PATH_ERROR;
    } else if (!queue_push_item(&jobs, &(transfer_job){*clip, is_deletion})) {
        error = SLOW_HOST_ERROR;
    }
    if (error) clip->on_complete(clip, "", error);
}

void clip_transfer_save_file(clip_request *clip) {
    clip_assign_number(clip);
    submit_job(clip, false);
}

void clip_transfer_delete_file(const clip_request *clip) { submit_job(clip, true); }

void clip_transfer_set_warning(const char *text) { snprintf(warning, sizeof warning, "%s", text); }

void clip_transfer_check_timeout(void) {
    if (is_attached && board_ms() - last_activity_ms > TIMEOUT_MS) clip_transfer_detach_host();
}

bool clip_transfer_is_request_due(void) {
    bool is_poll_due = board_ms() - last_activity_ms >= MAX_POLL_INTERVAL_MS;
    return is_attached && (clip_transfer_has_jobs() || is_poll_due);
}

void clip_transfer_send_job(const char *state) {
    char text[CLIP_PATH_BYTES + 16];
    const transfer_job *job = queue_peek_item(&jobs);
    is_attached = true; /* again, if the host had timed out */
    last_activity_ms = board_ms();
    if (job) {
        is_announced = true;
        encoder = (clip_encoder){0};
        clip_format_path(&job->clip, get_session_name(), path);
        sprintf(text, "%s %s", job->is_deletion ? "delete" : "save", path);
    } else if (*warning) {
        sprintf(text, "warning %s", warning);
        *warning = '\0';
    } else {
        strcpy(text, state);
    }
    protocol_send_response(NULL, text, strlen(text));
}

const char *clip_transfer_handle_chunk(const char *unused) {
    char payload[PROTOCOL_MAX_PAYLOAD_BYTES];
    const transfer_job *job = queue_peek_item(&jobs);
    (void)unused;
    if (!is_announced || job->is_deletion) return NO_JOB_ERROR;
    if (encoder.sample_count == job->clip.sample_count) return "the file has no more chunks";
    last_activity_ms = board_ms();
    size_t byte_count = clip_encode_chunk(&job->clip, &encoder, payload + CHUNK_HEADER_BYTES,
                                          sizeof payload - CHUNK_HEADER_BYTES);
    if (!byte_count) {
        complete_oldest_job(SLOW_HOST_ERROR);
        return SLOW_HOST_ERROR;
    }
    payload[0] = encoder.sample_count < job->clip.sample_count;
    memcpy(payload + 1, &encoder.crc, sizeof encoder.crc);
    protocol_send_response(NULL, payload, CHUNK_HEADER_BYTES + byte_count);
    return NULL;
}

const char *clip_transfer_handle_done(const char *error) {
    if (!is_announced) return NO_JOB_ERROR;
    last_activity_ms = board_ms();
    complete_oldest_job(*error ? error : NULL);
    protocol_send_response(NULL, NULL, 0);
    return NULL;
}
