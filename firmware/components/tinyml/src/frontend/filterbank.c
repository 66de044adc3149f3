#include "filterbank.h"

static inline int32_t window_sample(int16_t sample, int32_t negated_cos) {
    return multiply_high_signed(sample * (1 << (32 - WINDOW_SHIFT)),
                                (1 << TWIDDLE_BITS) + negated_cos);
}

/* By symmetry, the table's quarter circle gives the cosine in all four quarters of the frame. */
static void apply_hann_window(const tinyml_fft *fft, const int16_t *frame, int32_t *output) {
    int quarter_size = fft->size / 4;
    for (int i = 0; i < quarter_size; i++, frame++, output++) {
        complex_int32 twiddle = get_twiddle(fft->twiddles, (unsigned)i);
        output[0] = window_sample(frame[0], -twiddle.re);
        output[quarter_size] = window_sample(frame[quarter_size], twiddle.im);
        output[2 * quarter_size] = window_sample(frame[2 * quarter_size], twiddle.re);
        output[3 * quarter_size] = window_sample(frame[3 * quarter_size], -twiddle.im);
    }
}

/* Puts the lower half of the spectrum in the order that tinyml_bin_range describes. */
static void reorder_bins(complex_int32 *bins, int half_size) {
    for (complex_int32 *group = bins; group < bins + half_size; group += TINYML_INT16_LANES) {
        group[0] = group[TINYML_INT16_LANES];
        for (int low = 1, high = TINYML_INT16_LANES - 1; low < high; low++, high--) {
            complex_int32 swapped = group[low];
            group[low] = group[high], group[high] = swapped;
        }
    }
}

/* Returns the larger magnitude of the two parts' high digits, where -1 counts as 0. */
static inline int32_t estimate_magnitude(complex_int32 bin) {
    int32_t max_part = bin.re > bin.im ? bin.re : bin.im;
    int32_t min_part = bin.re > bin.im ? bin.im : bin.re;
    return (max_part > ~min_part ? max_part : ~min_part) >> DIGIT_BITS;
}

/* A band's gains are padded to whole groups, so nearly half of them are zero. */
static band_power compute_band_power(const complex_int32 *bins, const int16_t *gains, int bin_count,
                                     uint32_t gain_norm_bound) {
    uint32_t norm_bound = gain_norm_bound, sum_of_squares = 0;
    for (int i = 0; i < bin_count; i++) {
        if (gains[i]) norm_bound += (uint32_t)(estimate_magnitude(bins[i]) * gains[i]);
    }
    int shift = get_band_shift(norm_bound);
    int32_t scale = 1 << (30 - DIGIT_BITS - shift); /* puts each term in a product's high word */
    for (int i = 0; i < bin_count; i++) {
        if (!gains[i]) continue;
        int32_t re = multiply_high_signed(4 * bins[i].re, gains[i] * scale);
        int32_t im = multiply_high_signed(4 * bins[i].im, gains[i] * scale);
        sum_of_squares += (uint32_t)(re * (re + 1)) + (uint32_t)(im * (im + 1));
    }
    return (band_power){sum_of_squares, shift};
}

static void compute_band_powers(const tinyml_filterbank *filterbank, const int16_t *frame,
                                int32_t *scratch, band_power *powers) {
    apply_hann_window(&filterbank->fft, frame, scratch);
    complex_int32 *bins = tinyml_compute_rfft(&filterbank->fft, (complex_int32 *)scratch);
    reorder_bins(bins, filterbank->fft.size / 4);
    const int16_t *gains = filterbank->gains;
    for (int band = 0; band < filterbank->band_count; band++) {
        tinyml_bin_range range = filterbank->bin_ranges[band];
        powers[band] = compute_band_power(bins + range.first_index, gains, range.bin_count,
                                          filterbank->gain_norm_bound);
        gains += range.bin_count;
    }
}

void tinyml_compute_log_mel(const tinyml_filterbank *filterbank, bool use_simd,
                            const int16_t *frame, int32_t *scratch, int32_t *log_powers) {
    band_power powers[TINYML_MAX_BANDS];
    bool supports_simd = filterbank->fft.size >= MIN_SIMD_FFT_SIZE;
    (use_simd && supports_simd ? tinyml_compute_band_powers_simd
                               : compute_band_powers)(filterbank, frame, scratch, powers);
    int fraction_bits = 2 * (SAMPLE_BITS + get_fft_gain_bits(filterbank->fft.size));
    uint32_t power_floor = (uint32_t)filterbank->power_floor << fraction_bits;
    int32_t log_one = log2_biased_q12(1u << fraction_bits, 0);
    for (int band = 0, band_count = filterbank->band_count; band < band_count; band++) {
        int exponent = 2 * powers[band].shift; /* at most 34 */
        uint32_t power =
            powers[band].sum_of_squares + (power_floor >> clamp_int32(exponent, INT32_MIN, 31));
        log_powers[band] = log2_biased_q12(power, exponent) - log_one;
    }
}
