/* The streaming log-mel front end. */
#include "filterbank.h"

#define DYNAMIC_RANGE (16 << TINYML_LOG_BITS) /* int8 spans a power ratio of 2^16, or 48 dB */
#define MEAN_BITS 8                           /* extra fraction bits of a running mean */

static void subtract_peak(const tinyml_mel_config *config, int32_t *held_peak,
                          const int32_t *log_powers, int8_t *column) {
    int band_count = config->filterbank.band_count, zero_point = config->zero_point;
    /* This lower limit keeps silence from being amplified. */
    int32_t min_peak = log2_q12(config->filterbank.power_floor) + DYNAMIC_RANGE;
    int32_t peak = clamp_int32(*held_peak - config->peak_decay, min_peak, INT32_MAX);
    for (int band = 0; band < band_count; band++) {
        peak = clamp_int32(peak, log_powers[band], INT32_MAX);
    }
    for (int band = 0; band < band_count; band++) {
        column[band] = quantize_feature(log_powers[band] - (peak - DYNAMIC_RANGE), zero_point);
    }
    *held_peak = peak;
}

static void subtract_means(const tinyml_mel_config *config, int32_t *frame_count, int32_t *means,
                           const int32_t *log_powers, int8_t *column) {
    int band_count = config->filterbank.band_count, zero_point = config->zero_point;
    int32_t count = increment_saturating(frame_count, config->time_constant_frames);
#pragma GCC unroll 4
    for (int band = 0; band < band_count; band++) {
        int32_t log_power = log_powers[band];
        update_running_mean(&means[band], log_power << MEAN_BITS, count);
        column[band] = quantize_feature(log_power - (means[band] >> MEAN_BITS), zero_point);
    }
}

void tinyml_compute_mel_features(const tinyml_mel_config *config, bool use_simd, int32_t *state,
                                 const int16_t *frame, int8_t *column) {
    int32_t *peak = state + TINYML_FILTERBANK_WORDS(config->filterbank.fft.size);
    int32_t *frame_count = peak + 1, *means = peak + 2, log_powers[TINYML_MAX_BANDS];
    tinyml_compute_log_mel(&config->filterbank, use_simd, frame, state, log_powers);
    if (config->peak_decay) {
        subtract_peak(config, peak, log_powers, column);
    } else {
        subtract_means(config, frame_count, means, log_powers, column);
    }
}
