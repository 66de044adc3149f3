/* The windowing and the band powers of filterbank.c, on the SIMD unit. */
#include "fft_simd.h"
#include "filterbank.h"

enum { FIRST_LOW, FIRST_HIGH, SECOND_LOW, SECOND_HIGH, WAVE_LOW, WAVE_HIGH, ONE, MINUS_ONE };

/* Multiplies eight samples by 1 + wave, or by 1 - wave if `is_negated`, into the registers `low`
 * and `high`. The wave is a cosine or a sine, and its next digits are loaded as well. */
ALWAYS_INLINE void window_lanes(simd_unit *unit, int low, int high, const int16_t **frame,
                                const int16_t **wave, bool is_negated) {
    if (is_negated) {
        EE_MULTIPLY(s16, WAVE_LOW, WAVE_LOW, MINUS_ONE);
        EE_SUBTRACT_LOAD(s16, WAVE_HIGH, ONE, WAVE_HIGH, low, *frame);
    } else {
        EE_ADD_LOAD(s16, WAVE_HIGH, ONE, WAVE_HIGH, low, *frame);
    }
    EE_MULTIPLY(s16, WAVE_LOW, WAVE_LOW, low); /* `low` holds the samples */
    EE_SET_QACC(s16, WAVE_LOW);
    EE_MAC(s16, low, WAVE_HIGH);
    EE_NARROW(s16, high, WINDOW_SHIFT);
    EE_SET_QACC(s16, WAVE_LOW);
    EE_MAC_LOAD(s16, low, WAVE_HIGH, WAVE_LOW, *wave, 32);
    EE_NARROW(s16, low, WINDOW_SHIFT - DIGIT_BITS);
    EE_MAC_LOAD(s16, high, MINUS_ONE, WAVE_HIGH, *wave, 32);
    EE_NARROW(s16, low, 0);
}

ALWAYS_INLINE void window_quarter(simd_unit *unit, const int16_t **frame, complex_group **output,
                                  int group_count, const int16_t *wave, bool is_negated) {
    const complex_group *end = *output + group_count;
    EE_LOAD(WAVE_LOW, wave, 32);
    EE_LOAD(WAVE_HIGH, wave, 32);
    do {
        window_lanes(unit, FIRST_LOW, FIRST_HIGH, frame, &wave, is_negated);
        window_lanes(unit, SECOND_LOW, SECOND_HIGH, frame, &wave, is_negated);
        EE_UNZIP(16, FIRST_LOW, SECOND_LOW);
        EE_UNZIP(16, FIRST_HIGH, SECOND_HIGH);
        EE_STORE(FIRST_LOW, *output, 16);
        EE_STORE(SECOND_LOW, *output, 16);
        EE_STORE(FIRST_HIGH, *output, 16);
        EE_STORE(SECOND_HIGH, *output, 16);
    } while (*output != end);
}

static void apply_hann_window(const tinyml_fft *fft, const int16_t *frame, complex_group *output) {
    DECLARE_SIMD_UNIT;
    int group_count = fft->size / 8 / TINYML_INT16_LANES;
    EE_SET_SHIFT(DIGIT_BITS);
    SET_LANES(ONE, DIGIT_ONE);
    SET_LANES(MINUS_ONE, -DIGIT_ONE);
    window_quarter(unit, &frame, &output, group_count, fft->twiddles->cos_low, true);
    window_quarter(unit, &frame, &output, group_count, fft->twiddles->sin_low, false);
    window_quarter(unit, &frame, &output, group_count, fft->twiddles->cos_low, false);
    window_quarter(unit, &frame, &output, group_count, fft->twiddles->sin_low, true);
}

enum { RE, IM, HIGH, X, Y, GAIN, UNITY };

/* Writes for each bin the larger magnitude of its two parts' high digits, where -1 counts as 0. */
static void estimate_magnitudes(const complex_group *bins, int group_count,
                                int16_vector *magnitudes) {
    DECLARE_SIMD_UNIT;
    const int16_t *high = bins->re_high;
    for (int16_vector *end = magnitudes + group_count; magnitudes != end;) {
        EE_LOAD(RE, high, 16);
        EE_LOAD(IM, high, 48);
        EE_MAX(s16, X, RE, IM);
        EE_MIN(s16, Y, RE, IM);
        EE_NOT(Y, Y);
        EE_MAX(s16, X, X, Y);
        EE_STORE(X, magnitudes, 16);
    }
}

/* Returns the argument of get_band_shift(), and advances `*gains` to the next band. */
ALWAYS_INLINE uint32_t compute_norm_bound(simd_unit *unit, const int16_t *magnitudes,
                                          const int16_t **gains, int bin_count,
                                          uint32_t gain_norm_bound) {
    const int16_t *end = *gains + bin_count;
    int32_t sum;
    EE_LOAD(X, magnitudes, 16);
    EE_WRITE_ACCX(gain_norm_bound);
    do {
        EE_LOAD(Y, *gains, 16);
        EE_DOT_LOAD(s16, X, Y, X, magnitudes, 16);
    } while (*gains != end);
    EE_READ_ACCX(sum);
    return (uint32_t)sum;
}

/* GAIN holds this band's first gains on entry, and the next band's on return. */
ALWAYS_INLINE uint32_t sum_squares(simd_unit *unit, const int32_t *bins, const int16_t **gains,
                                   const int16_t *gains_end, int shift) {
    int32_t sum;
    EE_ZERO_ACCX();
    EE_LOAD(X, bins, 16);
    do {
        EE_MULTIPLY_LOAD(s16, RE, X, GAIN, IM, bins);
        EE_MULTIPLY_LOAD(s16, IM, IM, GAIN, HIGH, bins);
        EE_SET_QACC(s16, RE);
        EE_MAC_LOAD(s16, HIGH, GAIN, HIGH, bins, 16);
        EE_NARROW(s16, RE, shift);
        EE_SET_QACC(s16, IM);
        EE_MAC_LOAD(s16, HIGH, GAIN, GAIN, *gains, 16);
        EE_NARROW(s16, IM, shift);
        EE_ADD(s16, Y, RE, UNITY);
        EE_DOT_LOAD(s16, RE, Y, X, bins, 16);
        EE_ADD(s16, Y, IM, UNITY);
        EE_DOT(s16, IM, Y);
    } while (*gains != gains_end);
    EE_READ_ACCX(sum);
    return (uint32_t)sum;
}

/* Each bin occupies two words of `spectrum`. */
static void sum_bands(const tinyml_filterbank *filterbank, const int32_t *spectrum,
                      const int16_t *magnitudes, band_power *powers) {
    DECLARE_SIMD_UNIT;
    const tinyml_bin_range *range = filterbank->bin_ranges, *end = range + filterbank->band_count;
    const int16_t *gains = filterbank->gains, *next_gains = gains;
    uint32_t gain_norm_bound = filterbank->gain_norm_bound;
    EE_SET_SHIFT(DIGIT_BITS);
    SET_LANES(UNITY, 1);
    EE_LOAD(GAIN, next_gains, 16);
    EE_ZERO_ACCX();
    do {
        const int32_t *bins = spectrum + 2 * range->first_index;
        int shift = get_band_shift(compute_norm_bound(unit, magnitudes + range->first_index, &gains,
                                                      range->bin_count, gain_norm_bound));
        uint32_t sum = sum_squares(unit, bins, &next_gains, gains + TINYML_INT16_LANES, shift);
        *powers++ = (band_power){sum, shift};
    } while (++range != end);
}

void tinyml_compute_band_powers_simd(const tinyml_filterbank *filterbank, const int16_t *frame,
                                     int32_t *scratch, band_power *powers) {
    int group_count = filterbank->fft.size / 2 / TINYML_INT16_LANES;
    complex_group *data = (complex_group *)scratch;
    apply_hann_window(&filterbank->fft, frame, data);
    const complex_group *spectrum = tinyml_compute_rfft_simd(&filterbank->fft, data);
    int16_vector *magnitudes = (int16_vector *)(spectrum == data ? data + group_count : data);
    estimate_magnitudes(spectrum, group_count, magnitudes);
    sum_bands(filterbank, (const int32_t *)spectrum, magnitudes[0], powers);
}
