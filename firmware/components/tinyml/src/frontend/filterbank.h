/* A frame's power in mel bands. filterbank.c defines the result, and filterbank_simd.c matches it
 * exactly.
 *
 * A band's power is the sum of the squares of its bins times their gains. An upper bound on those
 * terms, computed from the bins' high digits alone, first gives the shift that fits them in 16
 * bits. The shift is per band, so a quiet band keeps its precision next to a loud one.
 *
 * Each term y is rounded down, so its square is computed as y (y + 1). Otherwise every -1 in a wide
 * band of silence would add to the power. */
#ifndef TINYML_FILTERBANK_H
#define TINYML_FILTERBANK_H

#include "fft.h"
#include "tinyml/fixed_point.h"

#define SAMPLE_BITS 10                                /* fraction bits of a windowed sample */
#define WINDOW_SHIFT (TWIDDLE_BITS + 1 - SAMPLE_BITS) /* the Hann window is (1 - cos) / 2 */

/* Converts `frame` [fft.size] to `log_powers` [band_count], log2 of each band's power in Q12.
 * `frame` and `scratch` [TINYML_FILTERBANK_WORDS] are aligned to TINYML_LANES. */
void tinyml_compute_log_mel(const tinyml_filterbank *filterbank, bool use_simd,
                            const int16_t *frame, int32_t *scratch, int32_t *log_powers);

typedef struct {
    uint32_t sum_of_squares; /* of terms that were shifted right by `shift` */
    int32_t shift;
} band_power;

/* Writes `powers` [band_count]. Requires fft.size >= MIN_SIMD_FFT_SIZE. */
void tinyml_compute_band_powers_simd(const tinyml_filterbank *filterbank, const int16_t *frame,
                                     int32_t *scratch, band_power *powers);

/* A bin's parts are below its magnitude estimate plus one, so `gain_norm_bound` plus the weighted
 * sum of the estimates bounds the band's L2 norm. Returns the shift that fits that bound in 15
 * bits. Each term then fits too, and the sum of their squares fits 32 bits. */
static inline int get_band_shift(uint32_t norm_bound) { return 17 - __builtin_clz(norm_bound); }

#endif
