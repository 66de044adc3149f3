/* A segment of a sensor's history, and the file that holds it: WAV for audio, and CSV for an IMU.
 * The file is the same on the SD card and over the serial port. */
#ifndef CLIP_H
#define CLIP_H

#include "sensors/sensor_input.h"

#define SESSION_PREFIX "sitting" /* the pipeline groups recordings by this prefix */
#define CLIP_PATH_BYTES 256
#define CLIP_PATH_ERROR "the label is too long for a path of 255 bytes"

typedef struct clip_request clip_request;
struct clip_request {
    const char *directory, *label; /* both must stay valid until `on_complete` */
    const sensor_input *input;
    uint32_t start, sample_count; /* in input->history */
    uint32_t number;              /* set by clip_assign_number() */
    /* Runs in the main task. `error` is NULL on success. */
    void (*on_complete)(const clip_request *clip, const char *path, const char *error);
};

/* Allocates the history of `input`, long enough for the clips of any application.
 * Returns false if out of memory. */
bool clip_allocate_history(sensor_input *input);

/* Returns the duration of one example that the `record` application captures from `input`. */
uint32_t clip_get_recording_ms(const sensor_input *input);

/* Gives `clip` the next number of this boot, from 1. */
void clip_assign_number(clip_request *clip);

/* Writes <directory>/<task>/<label>/<label>.<session>.<number>.wav or .csv to `path`, with '_' for
 * characters that FAT forbids. Returns false if it is too long. */
bool clip_format_path(const clip_request *clip, const char *session, char path[CLIP_PATH_BYTES]);

/* The progress of encoding a file. It starts as zeros. */
typedef struct {
    uint32_t sample_count, crc; /* of everything encoded so far */
} clip_encoder;

/* Writes the next part of the file to `bytes`, whose `capacity` is at least 256, and returns its
 * size. Returns 0 if the history has overwritten any of its samples. The file is complete once
 * `encoder->sample_count` equals the clip's. */
size_t clip_encode_chunk(const clip_request *clip, clip_encoder *encoder, char *bytes,
                         size_t capacity);

#endif
