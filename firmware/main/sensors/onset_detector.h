/* Measures audio levels, and detects onsets: 40 ms above the noise floor after 500 ms below it. */
#ifndef ONSET_DETECTOR_H
#define ONSET_DETECTOR_H

#include "sensors/sample_ring_buffer.h"

#define SILENCE_DB -90.0f

/* Set `margin_db`, and initialize the other members with zeros. */
typedef struct {
    int margin_db; /* a block is loud if it exceeds the noise floor by this much */
    float level_db, noise_floor_db;
    uint32_t quiet_sample_count; /* consecutive; 500 ms of them arm the detector */
    uint32_t loud_sample_count;  /* consecutive */
} onset_detector;

/* Processes a non-empty block of mono audio. Returns the samples since an onset, or 0 if none. */
uint32_t onset_detector_process_block(onset_detector *detector, const tinyml_sensor *sensor,
                                      const board_block *block);

/* Returns the RMS level of mono `samples` without their DC offset, from SILENCE_DB to 0 dBFS. */
float audio_compute_level_db(const int16_t *samples, size_t sample_count);

/* Fills `envelope` [point_count], of at most 128 points, with RMS amplitudes scaled to a peak of
 * 127. It covers `sample_count` samples of mono audio, at least 160, from position `start`. */
void audio_compute_envelope(const sample_ring_buffer *buffer, uint32_t start, uint32_t sample_count,
                            int8_t *envelope, int point_count);

#endif
