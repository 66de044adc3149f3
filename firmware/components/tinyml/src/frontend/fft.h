/* A fixed-point FFT of real values. fft.c defines the result, and fft_simd.c matches it exactly.
 *
 * Even samples are packed as real parts and odd samples as imaginary parts. Radix-4 Stockham stages
 * transform them, and a final split step separates the two spectra. Each stage but the last divides
 * by four, so the early stages, whose errors are amplified most, keep the most fraction bits. */
#ifndef TINYML_FFT_H
#define TINYML_FFT_H

#include "tinyml/frontend.h"

#define DIGIT_BITS 13 /* a value is stored as two digits, high * 2^DIGIT_BITS + low */
#define DIGIT_ONE (1 << DIGIT_BITS)
#define TWIDDLE_BITS (2 * DIGIT_BITS)
#define STAGE_SHIFT 2         /* a stage divides by four */
#define MIN_SIMD_FFT_SIZE 256 /* a smaller FFT has too few rows to transpose */

typedef struct {
    int32_t re, im;
} complex_int32;

/* Returns the cosine and the sine of entry `index`, in Q26. */
static inline complex_int32 get_twiddle(const tinyml_twiddles *table, unsigned index) {
    const tinyml_twiddles *group = table + index / TINYML_INT16_LANES;
    unsigned lane = index % TINYML_INT16_LANES;
    return (complex_int32){group->cos_high[lane] * DIGIT_ONE + group->cos_low[lane],
                           group->sin_high[lane] * DIGIT_ONE + group->sin_low[lane]};
}

/* Returns n such that an FFT of `size` points gives the DFT times 2^n. */
static inline int get_fft_gain_bits(int size) {
    int scaling_stage_count = __builtin_ctz((unsigned)size) / 2 - 1;
    return 1 - STAGE_SHIFT * scaling_stage_count;
}

/* `data` is [size], and its first half holds the input. Returns the half that holds the result:
 * bins 1 to size / 2, with the last at index 0, and those below size / 4 conjugated. Requires a
 * size that is a power of two and at least 8, and input magnitudes of at most 2^25. */
complex_int32 *tinyml_compute_rfft(const tinyml_fft *fft, complex_int32 *data);

#endif
