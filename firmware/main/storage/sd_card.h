/* Files on the SD card. Every `path` is relative to the card's root.
 *
 * All files are in subdirectories, because a FAT16 root holds only about 165 long names. */
#ifndef SD_CARD_H
#define SD_CARD_H

#include <dirent.h>

#include "board.h"

#define SD_CARD_PATH_BYTES 256 /* for a relative path and its terminator */

/* Errors that several modules report. */
#define SD_CARD_FULL_ERROR "the card is full"
#define SD_CARD_SLOW_ERROR "the card is too slow"
#define SD_CARD_NOT_FOUND_ERROR "no such file on the card"
#define SD_CARD_PATH_ERROR \
    "invalid card path: expected 1 to 255 bytes and no name with a leading dot"

typedef struct {
    char text[2 * SD_CARD_PATH_BYTES];
} sd_card_path;

/* ---- For the background task ---- */

/* Call it before every access, because the card may have been removed or swapped.
 * Returns an error message, or NULL. */
const char *sd_card_mount_volume(void);

/* Returns the free space at the last successful mount. */
uint64_t sd_card_get_free_bytes(void);

/* Returns this boot's session name, such as sitting001248307: a sequence number that follows the
 * card's logs, then five random digits. Sessions thus sort by age, and differ between cards. */
const char *sd_card_get_session_name(void);

/* Prefixes `path` with the mount point. */
sd_card_path sd_card_resolve_path(const char *path);

/* Opens `path` for reading and writing, creating it and its parent directories if necessary.
 * Returns a file descriptor, or -1. */
int sd_card_create_file(const char *path);

/* Records the result of a write, after its file is closed. A failure unmounts the card.
 * Returns an error message, or NULL if `succeeded`. */
const char *sd_card_finish_write(bool succeeded);

/* Returns the next entry of `directory` that is not hidden, or NULL. */
const struct dirent *sd_card_read_directory_entry(DIR *directory);

/* ---- For any task ---- */

/* Returns whether an untrusted `path` stays inside the card and fits SD_CARD_PATH_BYTES. */
bool sd_card_is_valid_path(const char *path);

/* Returns the last mount or write error, or NULL. A successful write clears it. */
const char *sd_card_get_last_error(void);

/* ---- For the main task ---- */

/* Prints a line if the last error has changed since the previous call. */
void sd_card_report_status(void);

#endif
