/* Simulates the values in flash with a directory. A file is replaced by renaming, so that a power
 * loss leaves the old value or the new, as NVS does. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "simulation.h"

const char *board_load_value(const char *key, void *bytes, size_t byte_count) {
    char path[FILENAME_MAX];
    if (!host_options.flash_directory) return NULL;
    snprintf(path, sizeof path, "%s/%s", host_options.flash_directory, key);
    int file = open(path, O_RDONLY);
    if (file < 0) return NULL;
    bool succeeded = read(file, bytes, byte_count) >= 0;
    close(file);
    return succeeded ? NULL : "cannot read the flash";
}

const char *board_save_value(const char *key, const void *bytes, size_t byte_count) {
    char path[FILENAME_MAX], partial_path[FILENAME_MAX];
    if (!host_options.flash_directory) return "missing --flash DIRECTORY";
    snprintf(path, sizeof path, "%s/%s", host_options.flash_directory, key);
    snprintf(partial_path, sizeof partial_path, "%s/.partial", host_options.flash_directory);
    int file = open(partial_path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    bool succeeded = file >= 0 && board_write(file, bytes, byte_count, true);
    if (file >= 0) close(file);
    return succeeded && !rename(partial_path, path) ? NULL : "cannot write the flash";
}
