/* Streaming front ends for any sensor, which treat each of its channels separately.
 *
 * Like those of frontend.h, they use only integers, and their features are in Q4. */
#ifndef TINYML_CHANNEL_FRONTEND_H
#define TINYML_CHANNEL_FRONTEND_H

#include "tinyml/frontend.h"

/* Each channel's mean over a frame, compressed to sign(x) * log2(1 + |x| / knee). */
typedef struct {
    const int32_t *knees;   /* [channel_count], in Q4 samples */
    uint16_t channel_count; /* the leading channels of a sample that are used */
    uint16_t sample_stride; /* the values in a sample */
    uint16_t frame_length;  /* 1 to 1024 */
} tinyml_levels_config;

/* Converts `frame` [frame_length][sample_stride] to `column` [channel_count]. */
void tinyml_compute_levels_features(const tinyml_levels_config *config, const int16_t *frame,
                                    int8_t *column);

/* The levels, unless `levels.knees` is NULL. Then, for each channel without its mean, base-2
 * logarithms of the amplitude in each band, of the modulation depth in each band of its envelope,
 * and of its crest factor. The envelope is the magnitude of the first difference. */
typedef struct {
    tinyml_levels_config levels;
    tinyml_filterbank filterbank, envelope; /* their FFT size is `levels.frame_length` */
} tinyml_vibration_config;

#define TINYML_VIBRATION_WORDS(fft_size) (TINYML_FILTERBANK_WORDS(fft_size) + (fft_size) / 2)

/* Converts `frame` [frame_length][sample_stride] to `column`. `scratch` [TINYML_VIBRATION_WORDS] is
 * aligned to TINYML_LANES. `use_simd` selects the ESP32-S3's instructions, for the same result. */
void tinyml_compute_vibration_features(const tinyml_vibration_config *config, bool use_simd,
                                       int32_t *scratch, const int16_t *frame, int8_t *column);

#endif
