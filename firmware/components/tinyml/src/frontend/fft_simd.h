/* The FFT of fft.h on the SIMD unit, whose multiplications take at most 16 bits.
 *
 * A value is therefore two digits, high * 2^13 + low. Digits are added separately, using the low
 * digit's two bits of headroom. They are multiplied by long multiplication, lowest digits first,
 * which rounds exactly as one wide product does. */
#ifndef TINYML_FFT_SIMD_H
#define TINYML_FFT_SIMD_H

#include "fft.h"
#include "tinyml/simd_intrinsics.h"

/* Register numbers that are passed as arguments must be constants when they reach the assembler. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define REPEAT_LANES(value) {value, value, value, value, value, value, value, value}

typedef int16_t int16_vector[TINYML_INT16_LANES];

/* Eight complex values. Pointers advance through it 16 bytes at a time, and on to the next. */
typedef struct {
    int16_vector re_low, im_low, re_high, im_high;
} complex_group;

/* Sets every lane of register `q` to the constant `value`. */
#define SET_LANES(q, value)                                                      \
    do {                                                                         \
        static const int16_vector constant TINYML_ALIGNED = REPEAT_LANES(value); \
        const int16_t *source = constant;                                        \
        EE_LOAD(q, source, 0);                                                   \
    } while (0)

/* Like tinyml_compute_rfft(), but the result is in the order that tinyml_bin_range describes. Low
 * digits are 0 to 2^13, in the input and the output. The magnitudes of inputs that are a quarter of
 * the frame apart must sum to at most 2^26. */
const complex_group *tinyml_compute_rfft_simd(const tinyml_fft *fft, complex_group *data);

/* The steps of that function. All sizes and lengths count groups. `twiddles` is
 * [3][quarter_size / run_length]. The first stage has runs of one group, and the last stage takes
 * the first stage's table. */
void tinyml_run_radix4_butterflies(complex_group *data, int quarter_size);
void tinyml_run_radix2_butterflies(complex_group *data, int half_size);
void tinyml_apply_first_twiddles(const tinyml_twiddles *twiddles, const complex_group *input,
                                 complex_group *output, int quarter_size);
void tinyml_apply_twiddles(const tinyml_twiddles *twiddles, const complex_group *input,
                           complex_group *output, int quarter_size, int run_length);
void tinyml_apply_last_twiddles(const tinyml_twiddles *twiddles, const complex_group *input,
                                complex_group *output, int quarter_size, int run_length);

/* Here `twiddles` is the quarter circle at the start of tinyml_fft's table. */
void tinyml_split_rfft(const tinyml_twiddles *twiddles, const complex_group *input,
                       complex_group *output, int half_size);

#endif
