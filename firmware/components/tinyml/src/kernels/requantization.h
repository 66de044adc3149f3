/* Converts 32-bit accumulators to int8, with TFLite Micro's double rounding. */
#ifndef TINYML_REQUANTIZATION_H
#define TINYML_REQUANTIZATION_H

#include "row_access.h"
#include "tinyml/fixed_point.h"

#define ADD_HEADROOM (1 << 20) /* TFLite multiplies both inputs by this before it rescales them */

/* Unrolls a loop of at most 16 iterations, so that the arrays that it indexes stay in registers. */
#define UNROLLED _Pragma("GCC unroll 16")

/* An optimization barrier on `value`. Without it, GCC reassociates sums and creates more induction
 * variables, until it runs out of registers. */
#define PIN_VALUE(value) __asm__ volatile("" : "+r"(value))

ALWAYS_INLINE int32_t max_int32(int32_t a, int32_t b) { return a > b ? a : b; }

ALWAYS_INLINE int32_t add_wrapping(int32_t a, int32_t b) {
    return (int32_t)((uint32_t)a + (uint32_t)b);
}

/* Returns a * b / 2^31. Ties round up. */
ALWAYS_INLINE int32_t multiply_q31(int32_t a, int32_t b) {
    return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
}

/* Returns value / 2^bits. Ties round away from zero. Requires bits > 0. */
ALWAYS_INLINE int32_t shift_right_rounded(int32_t value, int32_t bits) {
    return (((value - (value < 0)) >> (bits - 1)) + 1) >> 1;
}

ALWAYS_INLINE int32_t apply_scale(int32_t value, tinyml_scale scale) {
    if (scale.shift < 0) {
        return shift_right_rounded(multiply_q31(value, scale.multiplier), -scale.shift);
    }
    return multiply_q31((int32_t)((uint32_t)value << scale.shift), scale.multiplier);
}

/* Returns 1 / (1 + fraction), both in Q31, by the same three Newton iterations as TFLite. */
static inline int32_t compute_reciprocal(int32_t fraction) {
    int32_t half = (int32_t)(((uint32_t)fraction + 0x80000000u) >> 1); /* of the denominator */
    int32_t estimate = 1515870810 + multiply_q31(half, -1010580540); /* (48 - 32 half) / 17, Q29 */
    for (int iteration = 0; iteration < 3; iteration++) {
        estimate += 4 * multiply_q31(estimate, (1 << 29) - multiply_q31(half, estimate));
    }
    return estimate >= 1 << 30 ? INT32_MAX : 2 * estimate;
}

ALWAYS_INLINE int8_t apply_output_range(int32_t value, tinyml_output_range range) {
    return (int8_t)clamp_int32(value + range.zero_point, range.min, range.max);
}

/* Converts `sums` [count] to `output` [count], for the channels from `first_channel` on. */
ALWAYS_INLINE void requantize_channels(const tinyml_requantization *params, int32_t first_channel,
                                       int32_t count, const int32_t *sums,
                                       int8_t *restrict output) {
    const int32_t *bias = params->bias + first_channel;
    const int32_t *multiplier = params->multiplier + first_channel;
    const int8_t *shift = params->shift + first_channel;
    const tinyml_output_range range = params->output_range;
    for (int32_t i = 0; i < count; i++) {
        int32_t sum = add_wrapping(sums[i], bias[i]);
        output[i] =
            apply_output_range(apply_scale(sum, (tinyml_scale){multiplier[i], shift[i]}), range);
    }
}

#endif
