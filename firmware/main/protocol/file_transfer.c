#include "protocol/file_transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "protocol/serial_protocol.h"
#include "storage/sd_card.h"
#include "storage/work_queue.h"

static struct {
    char path[SD_CARD_PATH_BYTES], payload[PROTOCOL_MAX_PAYLOAD_BYTES];
    long offset; /* in directory entries, or in bytes of a file */
    size_t payload_bytes;
} request;

static const char *list_directory(void *unused) {
    const char *error = sd_card_mount_volume();
    (void)unused;
    if (error) return error;
    DIR *directory = opendir(sd_card_resolve_path(request.path).text);
    if (!directory) return errno == ENOENT ? NULL : "cannot open the directory on the card";
    for (const struct dirent *entry; (entry = sd_card_read_directory_entry(directory));) {
        if (request.offset-- > 0) continue;
        size_t free_bytes = sizeof request.payload - request.payload_bytes;
        const char *suffix = entry->d_type == DT_DIR ? "/" : "";
        size_t length = (size_t)snprintf(request.payload + request.payload_bytes, free_bytes,
                                         "%s%s\n", entry->d_name, suffix);
        if (length >= free_bytes) break;
        request.payload_bytes += length;
    }
    closedir(directory);
    return NULL;
}

static const char *read_file(void *unused) {
    const char *error = sd_card_mount_volume();
    (void)unused;
    if (error) return error;
    int file = open(sd_card_resolve_path(request.path).text, O_RDONLY);
    if (file < 0) return SD_CARD_NOT_FOUND_ERROR;
    ssize_t byte_count = -1;
    if (lseek(file, request.offset, SEEK_SET) >= 0) {
        byte_count = read(file, request.payload, sizeof request.payload);
    }
    close(file);
    request.payload_bytes = (size_t)byte_count;
    return byte_count < 0 ? "cannot read the file on the card" : NULL;
}

static void send_result(void *unused, const char *error) {
    (void)unused;
    protocol_send_response(error, request.payload, request.payload_bytes);
}

static const char *submit_request(work_function *run, const char *argument) {
    char *path;
    request.offset = strtol(argument, &path, 10);
    if (request.offset < 0 || *path++ != ' ' || !sd_card_is_valid_path(path)) {
        return SD_CARD_PATH_ERROR;
    }
    strcpy(request.path, path);
    request.payload_bytes = 0;
    return work_queue_submit_job(run, send_result, NULL) ? NULL : SD_CARD_SLOW_ERROR;
}

const char *file_transfer_handle_list(const char *argument) {
    return submit_request(list_directory, argument);
}

const char *file_transfer_handle_read(const char *argument) {
    return submit_request(read_file, argument);
}
