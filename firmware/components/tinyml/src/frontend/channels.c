/* The levels and vibration front ends. */
#include "filterbank.h"
#include "tinyml/channel_frontend.h"

#define BAND_OFFSET (8 << TINYML_LOG_BITS)  /* int8 then spans amplitudes of 1 to 2^16 */
#define CREST_OFFSET (2 << TINYML_LOG_BITS) /* about the crest factor of Gaussian noise */

static int32_t sum_channel(const tinyml_levels_config *config, const int16_t *samples) {
    int32_t sum = 0;
    for (int n = config->frame_length, stride = config->sample_stride; n > 0; n--) {
        sum += *samples;
        samples += stride;
    }
    return sum;
}

void tinyml_compute_levels_features(const tinyml_levels_config *config, const int16_t *frame,
                                    int8_t *column) {
    for (int channel = 0; channel < config->channel_count; channel++) {
        int32_t mean = 16 * sum_channel(config, frame + channel) / config->frame_length;
        column[channel] = compress_feature(mean, config->knees[channel]);
    }
}

/* Copies one channel to `signal` without its mean, and returns log2 of its crest factor. */
static int32_t center_channel(const tinyml_levels_config *config, const int16_t *samples,
                              int16_t *signal) {
    int length = config->frame_length, stride = config->sample_stride;
    int32_t mean = sum_channel(config, samples) / length, magnitude_sum = 0, peak = 0;
    for (int i = 0; i < length; i++, samples += stride) {
        signal[i] = (int16_t)clamp_int32(*samples - mean, INT16_MIN, INT16_MAX);
        magnitude_sum += abs_int32(signal[i]);
        peak = clamp_int32(peak, abs_int32(signal[i]), INT32_MAX);
    }
    return log2_q12((uint32_t)((peak + 1) * length)) - log2_q12((uint32_t)(magnitude_sum + length));
}

/* Replaces `signal` with its envelope minus the envelope's mean, and returns that mean. */
static int32_t extract_envelope(int16_t *signal, int length) {
    int32_t previous = signal[0], sum = 0;
    for (int i = 0; i < length; i++) {
        int32_t sample = signal[i];
        sum += signal[i] = (int16_t)clamp_int32(abs_int32(sample - previous), 0, INT16_MAX);
        previous = sample;
    }
    int32_t mean = sum / length;
    for (int i = 0; i < length; i++) signal[i] = (int16_t)(signal[i] - mean);
    return mean;
}

/* Writes log2 of each band's amplitude minus `offset`, and returns the end of those features. */
static int8_t *write_bands(const tinyml_filterbank *filterbank, bool use_simd, int32_t *scratch,
                           const int16_t *signal, int32_t offset, int8_t *features) {
    int32_t log_powers[TINYML_MAX_BANDS], log_size = log2_q12(filterbank->fft.size);
    tinyml_compute_log_mel(filterbank, use_simd, signal, scratch, log_powers);
    for (int band = 0; band < filterbank->band_count; band++) {
        *features++ = quantize_feature((log_powers[band] - log_size) / 2 - offset, 0);
    }
    return features;
}

void tinyml_compute_vibration_features(const tinyml_vibration_config *config, bool use_simd,
                                       int32_t *scratch, const int16_t *frame, int8_t *column) {
    const tinyml_levels_config *levels = &config->levels;
    int16_t *signal = (int16_t *)(scratch + TINYML_FILTERBANK_WORDS(levels->frame_length));
    if (levels->knees) {
        tinyml_compute_levels_features(levels, frame, column);
        column += levels->channel_count;
    }
    for (int channel = 0; channel < levels->channel_count; channel++) {
        int32_t log_crest = center_channel(levels, frame + channel, signal);
        column = write_bands(&config->filterbank, use_simd, scratch, signal, BAND_OFFSET, column);
        int32_t log_mean = log2_q12((uint32_t)extract_envelope(signal, levels->frame_length) + 1);
        column = write_bands(&config->envelope, use_simd, scratch, signal, log_mean, column);
        *column++ = quantize_feature(log_crest - CREST_OFFSET, 0);
    }
}
