#include "storage/event_log.h"

#include <stdio.h>
#include <unistd.h>

#include "queue.h"
#include "storage/sd_card.h"

#define HEADER "task,label,start_s,end_s,score,clip,lost_before\n"
#define RETRY_INTERVAL_MS 3000
#define MAX_ROW_BYTES 640

typedef struct {
    const tinyml_task *task;
    tinyml_event event;
    uint32_t clip_number, lost_before;
} log_row;

static log_row row_items[256];
static queue rows = QUEUE_INITIALIZER(row_items);
static uint64_t lost_count, reported_lost_count;
static bool last_write_failed;

void event_log_add_event(const tinyml_task *task, const tinyml_event *event, uint32_t clip_number) {
    if (!board.card) return;
    log_row row = {task, *event, clip_number, (uint32_t)(lost_count - reported_lost_count)};
    if (queue_push_item(&rows, &row)) {
        reported_lost_count = lost_count;
    } else {
        lost_count++;
    }
}

uint32_t event_log_get_pending_count(void) { return queue_get_length(&rows); }
uint64_t event_log_get_lost_count(void) { return lost_count; }
bool event_log_is_busy(void) { return queue_get_length(&rows) && !LOAD_ACQUIRE(last_write_failed); }

/* Writes `text` as a quoted CSV field, with a leading apostrophe if a spreadsheet would evaluate it
 * as a formula. Returns the end of the output. */
static char *append_quoted_field(char *output, const char *text) {
    const char *limit = output + MAX_ROW_BYTES / 2;
    *output++ = '"';
    if (*text && strchr("=+-@\t\r", *text)) *output++ = '\'';
    for (; *text && output < limit; text++) {
        if (*text == '"') *output++ = '"';
        *output++ = *text == '\n' ? ' ' : *text;
    }
    *output++ = '"';
    return output;
}

static bool write_row(int file, const log_row *row) {
    const tinyml_event *event = &row->event;
    char text[MAX_ROW_BYTES], *end = text;
    if (lseek(file, 0, SEEK_END) == 0) end += sprintf(end, HEADER);
    end += sprintf(end, "%.100s,", row->task->name);
    end = append_quoted_field(end, event->label);
    end += sprintf(end, ",%.3f,%.3f,%.4f,", (double)event->start_ms / 1000,
                   (double)event->end_ms / 1000, (double)event->score / TINYML_SCORE_ONE);
    if (row->clip_number) end += sprintf(end, "%lu", (unsigned long)row->clip_number);
    end += sprintf(end, ",%lu\n", (unsigned long)row->lost_before);
    return board_write(file, text, (size_t)(end - text), true);
}

/* Removes the incomplete row that a failed write may have left. Returns false on an I/O error. */
static bool truncate_partial_row(int file) {
    char tail[MAX_ROW_BYTES];
    off_t size = lseek(file, 0, SEEK_END), offset = size > MAX_ROW_BYTES ? size - MAX_ROW_BYTES : 0;
    ssize_t length = lseek(file, offset, SEEK_SET) == offset ? read(file, tail, sizeof tail) : -1;
    if (length != size - offset) return false;
    while (length && tail[length - 1] != '\n') length--;
    return offset + length == size || !ftruncate(file, offset + length);
}

static const char *write_pending_rows(void) {
    char path[SD_CARD_PATH_BYTES];
    const char *error = sd_card_mount_volume();
    if (error) return error;
    snprintf(path, sizeof path, "logs/%s.csv", sd_card_get_session_name());
    int file = sd_card_create_file(path);
    if (file < 0) return sd_card_finish_write(false);
    bool succeeded = !last_write_failed || truncate_partial_row(file);
    for (uint32_t remaining = queue_get_length(&rows); succeeded && remaining; remaining--) {
        if ((succeeded = write_row(file, queue_peek_item(&rows)))) queue_pop_item(&rows);
    }
    if (!succeeded) truncate_partial_row(file);
    close(file);
    return sd_card_finish_write(succeeded);
}

void event_log_flush_rows(void) {
    static uint32_t last_attempt_ms;
    if (!queue_get_length(&rows)) return;
    if (last_write_failed && board_ms() - last_attempt_ms < RETRY_INTERVAL_MS) return;
    STORE_RELEASE(last_write_failed, write_pending_rows() != NULL);
    last_attempt_ms = board_ms();
}
