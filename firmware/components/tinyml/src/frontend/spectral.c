/* The spectral front end, which computes statistics and a spectrum of each IMU axis. */
#include <string.h>

#include "fft.h"
#include "standardization.h"
#include "tinyml/sensor.h"
#include "tinyml/windowed_frontend.h"

#define Q12_ONE (1 << TINYML_LOG_BITS)
#define SAMPLE_ONE 64  /* samples are Q6 */
#define FFT_HEADROOM 3 /* extra fraction bits that fit in the FFT's input */

/* Returns log2(1 + magnitude) - 8 as a feature. `magnitude` is Q6. */
static int8_t compress_magnitude(uint32_t magnitude) {
    return quantize_feature(log2_q12(SAMPLE_ONE + magnitude) - log2_q12(SAMPLE_ONE) - 8 * Q12_ONE,
                            0);
}

/* Writes two features, the skewness and the excess kurtosis of `values`, which it overwrites. */
static void compute_moments(int32_t *values, int count, int32_t min_deviation, int8_t *features) {
    int64_t sum_of_cubes = 0, sum_of_fourth_powers = 0;
    standardize_values(values, count, 1, min_deviation);
    for (int i = 0; i < count; i++) {
        int64_t square = (int64_t)values[i] * values[i] / Q12_ONE;
        sum_of_cubes += square * values[i] / Q12_ONE;
        sum_of_fourth_powers += square * square / Q12_ONE;
    }
    features[0] = quantize_feature((int32_t)(sum_of_cubes / count), 0);
    features[1] = quantize_feature((int32_t)(sum_of_fourth_powers / count) - 3 * Q12_ONE, 0);
}

/* Writes `peaks` [fft.size / 2]: the maximum amplitude of bins 1 to fft.size / 2, times fft.size,
 * over frames of `axis` that overlap by half. */
static void compute_peak_spectrum(const tinyml_spectral_config *config, const int32_t *axis,
                                  complex_int32 *scratch, int32_t *peaks) {
    int bin_count = config->fft.size / 2;
    int gain_bits = FFT_HEADROOM + get_fft_gain_bits(config->fft.size);
    memset(peaks, 0, (size_t)bin_count * sizeof *peaks);
    for (const int32_t *frame = axis; frame + 2 * bin_count <= axis + config->sample_count;
         frame += bin_count) {
        for (int i = 0; i < bin_count; i++) {
            scratch[i].re = frame[2 * i] * (1 << FFT_HEADROOM);
            scratch[i].im = frame[2 * i + 1] * (1 << FFT_HEADROOM);
        }
        const complex_int32 *spectrum = tinyml_compute_rfft(&config->fft, scratch);
        for (int bin = 1; bin <= bin_count; bin++) {
            int64_t re = spectrum[bin % bin_count].re, im = spectrum[bin % bin_count].im;
            int32_t amplitude = (int32_t)(sqrt_uint64((uint64_t)(re * re + im * im)) >> gain_bits);
            peaks[bin - 1] = clamp_int32(peaks[bin - 1], amplitude, INT32_MAX);
        }
    }
}

/* Replaces amplitudes with powers relative to the maximum, in Q16. The maximum is at least an
 * amplitude of 4, so that rounding noise is not amplified. */
static void compute_relative_powers(int32_t *peaks, int bin_count) {
    int32_t max_peak = 8 * bin_count * SAMPLE_ONE;
    for (int i = 0; i < bin_count; i++) max_peak = clamp_int32(max_peak, peaks[i], INT32_MAX);
    for (int i = 0; i < bin_count; i++) {
        int64_t ratio = (int64_t)peaks[i] * 65536 / max_peak;
        peaks[i] = (int32_t)(ratio * ratio >> 16);
    }
}

void tinyml_compute_spectral_features(const tinyml_spectral_config *config, int32_t *scratch,
                                      const int16_t *samples, int8_t *features) {
    int sample_count = config->sample_count, fft_size = config->fft.size, bin_count = fft_size / 2;
    int32_t *peaks = scratch + 2 * fft_size, *axis = peaks + fft_size;
    for (int channel = 0; channel < TINYML_IMU_CHANNELS; channel++, features += 5 + bin_count) {
        int64_t sum = 0, sum_of_squares = 0;
        for (int i = 0; i < sample_count; i++) {
            sum += axis[i] = samples[i * TINYML_IMU_CHANNELS + channel] * SAMPLE_ONE;
        }
        for (int i = 0; i < sample_count; i++) {
            axis[i] -= (int32_t)(sum / sample_count);
            sum_of_squares += (int64_t)axis[i] * axis[i];
        }
        features[0] = compress_magnitude(sqrt_uint64((uint64_t)(sum_of_squares / sample_count)));
        compute_peak_spectrum(config, axis, (complex_int32 *)scratch, peaks);
        compute_moments(axis, sample_count, SAMPLE_ONE, features + 1);
        for (int i = 0; i < bin_count; i++) {
            features[5 + i] = compress_magnitude((uint32_t)(peaks[i] / fft_size));
        }
        compute_relative_powers(peaks, bin_count);
        compute_moments(peaks, bin_count, 65536 / 16, features + 3);
    }
}
