#include "storage/sd_card.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common_macros.h"
#include "console.h"
#include "storage/clip.h"

#define SESSION_RANDOM_RANGE 100000
#define NEARLY_FULL_BYTES (128 << 10)

static board_card card;
static const char *last_error;

const char *sd_card_mount_volume(void) {
    if (!board.card) return "this board has no card slot";
    const char *error = board_mount(&card);
    if (error) STORE_RELEASE(last_error, error);
    return error;
}

uint64_t sd_card_get_free_bytes(void) { return card.free_bytes; }

sd_card_path sd_card_resolve_path(const char *path) {
    sd_card_path resolved;
    snprintf(resolved.text, sizeof resolved.text, "%s/%s", card.root, path);
    return resolved;
}

const struct dirent *sd_card_read_directory_entry(DIR *directory) {
    const struct dirent *entry;
    while ((entry = readdir(directory)) && *entry->d_name == '.') continue;
    return entry;
}

const char *sd_card_get_session_name(void) {
    static char name[48];
    if (*name) return name;
    unsigned long long max_number = 0;
    DIR *logs = opendir(sd_card_resolve_path("logs").text);
    for (const struct dirent *entry; logs && (entry = sd_card_read_directory_entry(logs));) {
        if (strncmp(entry->d_name, SESSION_PREFIX, strlen(SESSION_PREFIX))) continue;
        unsigned long long number = strtoull(entry->d_name + strlen(SESSION_PREFIX), NULL, 10);
        if (number > max_number) max_number = number;
    }
    if (logs) closedir(logs);
    unsigned long sequence_number = (unsigned long)(max_number / SESSION_RANDOM_RANGE + 1);
    sprintf(name, SESSION_PREFIX "%04lu%05lu", sequence_number,
            (unsigned long)(board_random() % SESSION_RANDOM_RANGE));
    return name;
}

int sd_card_create_file(const char *path) {
    sd_card_path resolved = sd_card_resolve_path(path);
    int file = open(resolved.text, O_RDWR | O_CREAT, 0666);
    if (file >= 0) return file;
    for (char *slash = resolved.text + strlen(card.root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(resolved.text, 0777);
        *slash = '/';
    }
    return open(resolved.text, O_RDWR | O_CREAT, 0666);
}

const char *sd_card_finish_write(bool succeeded) {
    const char *error = NULL;
    if (!succeeded) {
        board_unmount();
        error = card.free_bytes < NEARLY_FULL_BYTES
                    ? SD_CARD_FULL_ERROR
                    : "write failed: the card was removed, or its root directory is full";
    }
    STORE_RELEASE(last_error, error);
    return error;
}

bool sd_card_is_valid_path(const char *path) {
    return *path && *path != '.' && !strstr(path, "/.") && strlen(path) < SD_CARD_PATH_BYTES;
}

const char *sd_card_get_last_error(void) { return LOAD_ACQUIRE(last_error); }

void sd_card_report_status(void) {
    static const char *reported_error;
    const char *error = sd_card_get_last_error();
    if (error == reported_error) return;
    if (error) console_print_line("warning: %s", error);
    if (!error) console_print_line("the card has recovered");
    reported_error = error;
}
