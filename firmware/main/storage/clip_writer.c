#include "storage/clip_writer.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "crc32.h"
#include "storage/sd_card.h"
#include "storage/work_queue.h"

#define TEMPORARY_NAME ".unfinished" /* hidden from the pipeline, and reused after a power loss */
#define LOG_RESERVE_BYTES (1 << 20)  /* clips leave this much of the card free for the event log */
#define RESERVED_JOB_COUNT 2         /* work queue entries left free for serial requests */
#define CHUNK_BYTES 2048

static const char WRITE_ERROR[] = "write failed";

typedef struct {
    clip_request clip;
    char path[CLIP_PATH_BYTES];
} clip_job;

static bool format_path(clip_job *job) {
    return clip_format_path(&job->clip, sd_card_get_session_name(), job->path);
}

static const char *write_verified_clip(int file, const clip_request *clip) {
    static char bytes[CHUNK_BYTES];
    clip_encoder encoder = {0};
    uint32_t actual_crc = 0;
    if (ftruncate(file, 0)) return WRITE_ERROR;
    for (bool is_last = false; !is_last;) {
        size_t byte_count = clip_encode_chunk(clip, &encoder, bytes, sizeof bytes);
        if (!byte_count) return SD_CARD_SLOW_ERROR;
        is_last = encoder.sample_count == clip->sample_count;
        if (!board_write(file, bytes, byte_count, is_last)) return WRITE_ERROR;
    }
    lseek(file, 0, SEEK_SET);
    for (ssize_t read_count; (read_count = read(file, bytes, sizeof bytes)) > 0;) {
        actual_crc = crc32_add_bytes(actual_crc, bytes, (size_t)read_count);
    }
    return actual_crc == encoder.crc ? NULL : "the data read back differs from the data written";
}

static const char *run_save_job(void *context) {
    clip_job *job = context;
    struct stat status;
    char temporary_path[CLIP_PATH_BYTES + sizeof TEMPORARY_NAME];
    const char *error = sd_card_mount_volume();
    if (error) return error;
    if (sd_card_get_free_bytes() < LOG_RESERVE_BYTES) return SD_CARD_FULL_ERROR;
    if (!format_path(job)) return CLIP_PATH_ERROR;
    if (!stat(sd_card_resolve_path(job->path).text, &status)) return "the file already exists";
    strcpy(strrchr(strcpy(temporary_path, job->path), '/') + 1, TEMPORARY_NAME);
    int file = sd_card_create_file(temporary_path);
    if (file < 0) return sd_card_finish_write(false);
    error = write_verified_clip(file, &job->clip);
    close(file);
    sd_card_path source = sd_card_resolve_path(temporary_path);
    if (!error) {
        return sd_card_finish_write(!rename(source.text, sd_card_resolve_path(job->path).text));
    }
    unlink(source.text);
    return error == WRITE_ERROR ? sd_card_finish_write(false) : error;
}

static const char *run_delete_job(void *context) {
    clip_job *job = context;
    const char *error = sd_card_mount_volume();
    if (error) return error;
    bool deleted = format_path(job) && !unlink(sd_card_resolve_path(job->path).text);
    return deleted ? NULL : SD_CARD_NOT_FOUND_ERROR;
}

static void complete_job(void *context, const char *error) {
    clip_job *job = context;
    job->clip.on_complete(&job->clip, job->path, error);
}

static void submit_job(work_function *run, const clip_request *clip) {
    static clip_job jobs[WORK_QUEUE_CAPACITY]; /* jobs finish in order, so the oldest is free */
    static unsigned job_count;
    if (work_queue_get_pending_count() >= WORK_QUEUE_CAPACITY - RESERVED_JOB_COUNT) {
        clip->on_complete(clip, "", SD_CARD_SLOW_ERROR);
        return;
    }
    clip_job *job = &jobs[job_count++ % WORK_QUEUE_CAPACITY];
    *job = (clip_job){*clip, ""};
    work_queue_submit_job(run, complete_job, job);
}

void clip_save_file(clip_request *clip) {
    clip_assign_number(clip);
    submit_job(run_save_job, clip);
}

void clip_delete_file(const clip_request *clip) { submit_job(run_delete_job, clip); }
