/* The windowed front end for audio: a standardized log-mel spectrogram, or MFCCs. */
#include <string.h>

#include "filterbank.h"
#include "standardization.h"
#include "tinyml/simd_memory.h"
#include "tinyml/windowed_frontend.h"

#define MIN_DEVIATION (1 << (TINYML_LOG_BITS - 2))

/* Copies frame number `index` of `samples`, reflecting the signal at both ends. */
static void extract_frame(const tinyml_spectrogram_config *config, bool use_simd,
                          const int16_t *samples, int index, int16_t *frame) {
    int32_t start = index * config->hop_length - config->reflect_padding;
    int32_t last_index = config->sample_count - 1;
    int frame_length = config->filterbank.fft.size;
    if (start >= 0 && start + frame_length <= config->sample_count) {
        copy_bytes_forward(use_simd, frame, samples + start, (size_t)frame_length * sizeof *frame);
        return;
    }
    for (int i = 0; i < frame_length; i++) {
        frame[i] = samples[last_index - abs_int32(last_index - abs_int32(start + i))];
    }
}

/* Converts `values` from [frame_count][band_count] to MFCCs, [frame_count][feature_count]. This
 * works in place because feature_count <= band_count. */
static void apply_dct(const tinyml_spectrogram_config *config, int32_t *values) {
    int band_count = config->filterbank.band_count;
    for (int frame = 0; frame < config->frame_count; frame++) {
        const int16_t *cosine = config->dct_matrix;
        int32_t log_powers[TINYML_MAX_BANDS];
        memcpy(log_powers, values + frame * band_count, (size_t)band_count * sizeof *log_powers);
        for (int coefficient = 0; coefficient < config->feature_count; coefficient++) {
            int64_t sum = 0;
            for (int band = 0; band < band_count; band++) {
                sum += (int64_t)log_powers[band] * *cosine++;
            }
            values[frame * config->feature_count + coefficient] = (int32_t)(sum >> 15);
        }
    }
}

void tinyml_compute_spectrogram_features(const tinyml_spectrogram_config *config, bool use_simd,
                                         int32_t *scratch, const int16_t *samples,
                                         int8_t *features) {
    int32_t *values = scratch + TINYML_FILTERBANK_WORDS(config->filterbank.fft.size), peak = 0;
    int frame_count = config->frame_count, band_count = config->filterbank.band_count;
    int feature_count = config->feature_count;
    for (int index = 0; index < frame_count; index++) {
        int16_t frame[TINYML_MAX_FFT] TINYML_ALIGNED;
        extract_frame(config, use_simd, samples, index, frame);
        tinyml_compute_log_mel(&config->filterbank, use_simd, frame, scratch,
                               values + index * band_count);
    }
    for (int i = 0; i < frame_count * band_count; i++) {
        peak = clamp_int32(peak, values[i], INT32_MAX);
    }
    for (int i = 0; i < frame_count * band_count; i++) {
        values[i] = clamp_int32(values[i] - peak, -config->dynamic_range, 0);
    }
    if (config->dct_matrix) {
        apply_dct(config, values);
        for (int i = 0; i < feature_count; i++) {
            standardize_values(values + i, frame_count, feature_count, MIN_DEVIATION);
        }
    } else {
        standardize_values(values, frame_count * feature_count, 1, MIN_DEVIATION);
    }
    for (int i = 0; i < frame_count * feature_count; i++) {
        features[i] = quantize_feature(values[i], 0);
    }
}
