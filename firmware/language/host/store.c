/* The host's key-value store: a directory with one file per key, readable only by its owner. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bot_options.h"
#include "network.h"

#define VALUE_SUFFIX ".nvs"
#define TEMPORARY_SUFFIX ".nvs.part"

typedef char path_buffer[FILENAME_MAX];

static char *format_path(path_buffer path, const char *key, const char *suffix) {
    snprintf(path, sizeof(path_buffer), "%s/%s%s", bot_options.store_directory, key, suffix);
    return path;
}

const char *store_open_backend(void) {
    if (!bot_options.store_directory) return "the bot requires --store DIRECTORY";
    bool failed = mkdir(bot_options.store_directory, 0700) && errno != EEXIST;
    return failed ? "cannot create the --store directory" : NULL;
}

bool store_read_value(const char *key, void *value, size_t byte_count) {
    FILE *file = fopen(format_path((path_buffer){0}, key, VALUE_SUFFIX), "rb");
    if (!file) return false;
    bool size_matches = fread(value, byte_count, 1, file) && fgetc(file) == EOF;
    fclose(file);
    return size_matches;
}

const char *store_write_value(const char *key, const void *value, size_t byte_count) {
    path_buffer temporary_path, path;
    format_path(temporary_path, key, TEMPORARY_SUFFIX);
    int file = open(temporary_path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    bool written =
        file >= 0 && write(file, value, byte_count) == (ssize_t)byte_count && !fsync(file);
    if (file >= 0) close(file);
    written = written && !rename(temporary_path, format_path(path, key, VALUE_SUFFIX));
    return written ? NULL : "cannot write to the --store directory";
}

/* Files with other suffixes are kept. */
const char *store_erase_values(void) {
    DIR *directory = opendir(bot_options.store_directory);
    bool erased = directory;
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        const char *suffix = strchr(entry->d_name, '.');
        if (!suffix || (strcmp(suffix, VALUE_SUFFIX) && strcmp(suffix, TEMPORARY_SUFFIX))) continue;
        if (unlink(format_path((path_buffer){0}, entry->d_name, ""))) erased = false;
    }
    if (directory) closedir(directory);
    return erased ? NULL : "cannot delete the " VALUE_SUFFIX " files in the --store directory";
}
