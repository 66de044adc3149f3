/* Simulates the SD card with a directory, and with the failures that a script injects. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "simulation.h"

#define SYNC_MS 10
#define SLOW_WRITE_MS 2000
#define POWER_LOSS_EXIT_STATUS 3

const char board_no_card[] = "no card is inserted";

const char *board_mount(board_card *card) {
    struct stat status;
    const char *root = host_options.card_directory;
    if (simulation.card == CARD_REMOVED || stat(root, &status)) return board_no_card;
    if (simulation.card == CARD_UNFORMATTED) return "the card has no FAT file system";
    *card = (board_card){root, simulation.card == CARD_FULL ? 0 : 1 << 30};
    return NULL;
}

void board_unmount(void) {}

/* A failed write leaves part of its data in the file, which is the worst case for a real card. */
bool board_write(int file, const void *bytes, size_t byte_count, bool should_sync) {
    host_advance_clock(simulation.card == CARD_SLOW ? SLOW_WRITE_MS : should_sync ? SYNC_MS : 0);
    long byte_limit = simulation.bytes_until_power_loss;
    bool loses_power = byte_limit >= 0 && (size_t)byte_limit < byte_count;
    bool is_writable = simulation.card == CARD_WORKING || simulation.card == CARD_SLOW;
    size_t length = loses_power ? (size_t)byte_limit : is_writable ? byte_count : byte_count / 2;
    bool succeeded = write(file, bytes, length) == (ssize_t)byte_count;
    if (loses_power) {
        fflush(stdout);
        _exit(POWER_LOSS_EXIT_STATUS);
    }
    if (byte_limit > 0) simulation.bytes_until_power_loss -= (long)byte_count;
    return succeeded;
}
