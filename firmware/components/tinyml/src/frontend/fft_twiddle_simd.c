/* The second half of an FFT stage: applies twiddle factors to the four quarters, and interleaves
 * them in runs. */
#include "fft_rotation.h"

enum { DIGIT = RE_HIGH, ONE = COS, MINUS_HIGH_WEIGHT = SIN }; /* registers */

/* Divides the real or the imaginary part of a group by four. `*low` and `*output` advance by `step`
 * bytes, and `*high` stays one part ahead of them. */
ALWAYS_INLINE void downscale_part(simd_unit *unit, const complex_group **low, const int16_t **high,
                                  complex_group **output, int step) {
    EE_LOAD_QACC(s16, *low, 0);
    EE_MAC(s16, DIGIT, ONE);
    EE_NARROW(s16, HIGH, DIGIT_BITS + STAGE_SHIFT);
    EE_LOAD_QACC(s16, *low, step);
    EE_MAC_LOAD(s16, DIGIT, ONE, DIGIT, *high, 64 - step);
    EE_MAC(s16, HIGH, MINUS_HIGH_WEIGHT);
    EE_NARROW(s16, LOW, STAGE_SHIFT);
    EE_STORE(LOW, *output, 32);
    EE_STORE(HIGH, *output, step - 32);
}

/* Applies a twiddle factor of 1, which only divides by four. */
ALWAYS_INLINE void downscale_groups(simd_unit *unit, const complex_group *input,
                                    const complex_group *end, complex_group *output,
                                    int run_length) {
    const int16_t *high = input->re_high;
    SET_LANES(ONE, DIGIT_ONE);
    SET_LANES(MINUS_HIGH_WEIGHT, -(DIGIT_ONE << STAGE_SHIFT));
    EE_LOAD(DIGIT, high, 16);
    do {
        const complex_group *run_end = input + run_length;
        do {
            downscale_part(unit, &input, &high, &output, 16);
            downscale_part(unit, &input, &high, &output, 48);
        } while (input != run_end);
        output += 3 * run_length;
    } while (input != end);
}

void tinyml_apply_first_twiddles(const tinyml_twiddles *twiddles, const complex_group *input,
                                 complex_group *output, int quarter_size) {
    DECLARE_SIMD_UNIT;
    downscale_groups(unit, input, input + quarter_size, output, 1);
    for (int quarter = 1; quarter < 4; quarter++, twiddles += quarter_size) {
        input += quarter_size;
        rotate_groups(unit, twiddles, false, input, input + quarter_size, output + quarter, 4,
                      STAGE_SHIFT);
    }
}

void tinyml_apply_twiddles(const tinyml_twiddles *twiddles, const complex_group *input,
                           complex_group *output, int quarter_size, int run_length) {
    DECLARE_SIMD_UNIT;
    downscale_groups(unit, input, input + quarter_size, output, run_length);
    input += quarter_size;
    for (complex_group *run = output + run_length; run != output + 4 * run_length;
         run += run_length - 4 * quarter_size) {
        for (const complex_group *end = input + quarter_size; input != end;
             input += run_length, run += 4 * run_length) {
            rotate_groups(unit, twiddles++, true, input, input + run_length, run, 1, STAGE_SHIFT);
        }
    }
}

/* Rotates every lane by the first factor of `twiddles`. Inlining this would spill registers. */
static __attribute__((noinline)) void rotate_run_uniformly(const tinyml_twiddles *twiddles,
                                                           const complex_group *input,
                                                           complex_group *output, int run_length) {
    DECLARE_SIMD_UNIT;
    tinyml_twiddles broadcast TINYML_ALIGNED, *digits = &broadcast;
    EE_BROADCAST(16, LOW, twiddles, 16), EE_STORE(LOW, digits, 16);
    EE_BROADCAST(16, LOW, twiddles, 16), EE_STORE(LOW, digits, 16);
    EE_BROADCAST(16, LOW, twiddles, 16), EE_STORE(LOW, digits, 16);
    EE_BROADCAST(16, LOW, twiddles, 16), EE_STORE(LOW, digits, 16);
    rotate_groups(unit, &broadcast, true, input, input + run_length, output, 1, STAGE_SHIFT);
}

void tinyml_apply_last_twiddles(const tinyml_twiddles *twiddles, const complex_group *input,
                                complex_group *output, int quarter_size, int run_length) {
    DECLARE_SIMD_UNIT;
    downscale_groups(unit, input, input + quarter_size, output, run_length);
    for (int quarter = 1; quarter < 4; quarter++, twiddles += quarter_size) {
        input += quarter_size, output += run_length;
        downscale_groups(unit, input, input + run_length, output, run_length);
        for (int i = run_length; i < quarter_size; i += run_length) {
            rotate_run_uniformly(twiddles + i, input + i, output + 4 * i, run_length);
        }
    }
}
