/* Reads a recording from the SD card in background jobs, so that the main task never blocks. */
#ifndef RECORDING_PLAYER_H
#define RECORDING_PLAYER_H

#include "storage/sd_card.h"
#include "tinyml/detector.h"

typedef struct {
    char path[SD_CARD_PATH_BYTES];        /* empty if no file has the requested index */
    int16_t samples[2048] TINYML_ALIGNED; /* [sample_count][channels] */
    size_t sample_count;                  /* 0 at the end of the file, or after an error */
    const char *error;                    /* or NULL */
} player_chunk;

/* Selects the file at `path`. If `path` is NULL, selects entry `file_index` of replay/<task>/. */
void player_select_file(const tinyml_task *task, const char *path, int file_index);

/* Returns the next chunk, valid until the next call, or NULL while it is being read. */
const player_chunk *player_poll_chunk(void);

#endif
