#include "storage/recording_player.h"

#include <string.h>

#include "common_macros.h"
#include "storage/recording.h"
#include "storage/work_queue.h"

#define MAX_CHUNK_STEPS 32 /* model steps, so that a chunk's results fit the result stream */

typedef struct {
    const tinyml_task *task;
    char path[SD_CARD_PATH_BYTES];
    int file_index;
    long offset; /* in bytes; 0 until the header is read */
} file_cursor;

static file_cursor requested, current;
static recording_reader reader;
static player_chunk chunk;
static bool has_new_request, is_reading, is_chunk_ready;

static void resolve_file_index(void) {
    char parent[SD_CARD_PATH_BYTES];
    snprintf(parent, sizeof parent, "replay/%s", current.task->name);
    DIR *directory = opendir(sd_card_resolve_path(parent).text);
    if (!directory) return;
    const struct dirent *entry = NULL;
    for (int i = 0; i <= current.file_index; i++) {
        if (!(entry = sd_card_read_directory_entry(directory))) break;
    }
    if (entry) snprintf(current.path, sizeof current.path, "%.60s/%.190s", parent, entry->d_name);
    closedir(directory);
}

/* The file is closed between chunks, because another job may unmount the card. */
static const char *read_chunk(void *unused) {
    const tinyml_task *task = current.task;
    const char *error = sd_card_mount_volume();
    (void)unused;
    if (!error && !*current.path) resolve_file_index();
    strcpy(chunk.path, current.path);
    if (error) return error;
    FILE *file = *current.path ? fopen(sd_card_resolve_path(current.path).text, "rb") : NULL;
    if (!file) return SD_CARD_NOT_FOUND_ERROR;
    if (current.offset) fseek(file, current.offset, SEEK_SET);
    if (!current.offset) error = recording_read_header(&reader, file, &task->sensor);
    size_t capacity = ARRAY_LENGTH(chunk.samples) / task->sensor.channels;
    size_t max_count = MAX_CHUNK_STEPS * task->model->stride * task->hop_length;
    chunk.sample_count = capacity < max_count ? capacity : max_count;
    if (!error) error = recording_read_samples(&reader, file, chunk.samples, &chunk.sample_count);
    current.offset = ftell(file);
    fclose(file);
    return error;
}

static void complete_read(void *unused, const char *error) {
    (void)unused;
    if ((chunk.error = error)) chunk.sample_count = 0;
    is_reading = false;
    is_chunk_ready = true;
}

void player_select_file(const tinyml_task *task, const char *path, int file_index) {
    requested = (file_cursor){.task = task, .file_index = file_index};
    if (path) snprintf(requested.path, sizeof requested.path, "%s", path);
    has_new_request = true;
}

const player_chunk *player_poll_chunk(void) {
    if (is_reading) return NULL;
    if (has_new_request) current = requested;
    bool is_chunk_valid = is_chunk_ready && !has_new_request;
    has_new_request = is_chunk_ready = false;
    if (is_chunk_valid) return &chunk;
    is_reading = work_queue_submit_job(read_chunk, complete_read, NULL);
    return NULL;
}
