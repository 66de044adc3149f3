/* Requantization for loops that apply one scale to many values. It gives the same results as
 * requantization.h, but combines TFLite's roundings and the zero point into a few constants. */
#ifndef TINYML_PREPARED_SCALE_H
#define TINYML_PREPARED_SCALE_H

#include "arm_dsp.h"
#include "requantization.h"

typedef struct {
    int32_t multiplier, offset, shift;
} prepared_scale;

typedef struct {
    int32_t min, max;
    int32_t offset;    /* the zero point plus 1/2, with one fraction bit */
    bool is_two_sided; /* whether an output can be below the zero point */
} prepared_range;

ALWAYS_INLINE prepared_range prepare_range(tinyml_output_range range) {
    int32_t offset = 2 * range.zero_point + 1;
    PIN_VALUE(offset);
    return (prepared_range){range.min, range.max, offset, range.min != range.zero_point};
}

ALWAYS_INLINE bool can_prepare_range(tinyml_output_range range) {
    return range.min <= range.zero_point && range.zero_point <= range.max;
}

/* Each variant defines:
 * - can_prepare_scale(), which tells whether it is exact for `scale`, on any value within
 *   MAX_PREPARED_SUM of `bias`.
 * - prepare_scale().
 * - apply_prepared_scale(), which is apply_scale() plus the zero point.
 * - requantize_prepared(), which also converts that to int8, and requires can_prepare_range().
 * - finish_output(), which a kernel calls on the whole vectors that it wrote with the latter. */
#define PREPARED_SUM_BITS 28
#define MAX_PREPARED_SUM (1 << PREPARED_SUM_BITS)

#ifdef TINYML_ARM_DSP

ALWAYS_INLINE bool can_prepare_scale(tinyml_scale scale, int32_t bias) {
    (void)bias;
    return scale.shift < 0 && scale.multiplier >= 1 << 30;
}

/* The doubled multiplier wraps, which subtracts 2^32. */
ALWAYS_INLINE prepared_scale prepare_scale(tinyml_scale scale, prepared_range range) {
    int32_t multiplier = (int32_t)(2 * (uint32_t)scale.multiplier);
    return (prepared_scale){multiplier, range.offset, -scale.shift - 1};
}

/* Returns the result with one fraction bit. Adding `value` makes up for the multiplier's 2^32, and
 * adding 1 less to a negative value rounds its ties away from zero. */
ALWAYS_INLINE int32_t scale_to_halves(int32_t value, prepared_scale scale) {
    int32_t addend = add_wrapping(value, value >> 31);
    int32_t product = dsp_accumulate_high_word(addend, value, scale.multiplier);
    return dsp_add_saturating(product >> scale.shift, scale.offset);
}

ALWAYS_INLINE int32_t apply_prepared_scale(int32_t value, prepared_scale scale) {
    return scale_to_halves(value, scale) >> 1;
}

/* This only saturates, and leaves any narrower `range` to finish_output(). */
ALWAYS_INLINE int8_t requantize_prepared(int32_t value, prepared_scale scale,
                                         prepared_range range) {
    (void)range;
    return (int8_t)dsp_halve_to_int8(scale_to_halves(value, scale));
}

static void finish_output(int8_t *output, int32_t byte_count, tinyml_output_range range) {
    if (range.min == INT8_MIN && range.max == INT8_MAX) return;
    int32_t min = (int32_t)((uint8_t)range.min * 0x01010101u);
    int32_t max = (int32_t)((uint8_t)range.max * 0x01010101u);
    for (const int8_t *end = output + byte_count; output != end; output += 4) {
        dsp_store_word(output, dsp_min_bytes(dsp_max_bytes(dsp_load_word(output), min), max));
    }
}

#else

/* Beyond these limits, the shifted zero point or four times the value can overflow. */
ALWAYS_INLINE bool can_prepare_scale(tinyml_scale scale, int32_t bias) {
    int32_t bias_sign = bias >> PREPARED_SUM_BITS;
    return scale.shift < 0 && scale.shift >= -21 && bias_sign == bias >> 31;
}

/* The product keeps one fraction bit, and the offset's lowest bit rounds it. */
ALWAYS_INLINE prepared_scale prepare_scale(tinyml_scale scale, prepared_range range) {
    uint32_t offset = ((uint32_t)range.offset << -scale.shift) + 1;
    return (prepared_scale){scale.multiplier, (int32_t)offset, 1 - scale.shift};
}

/* A negative value has an offset that is 2 lower, so that its ties round away from zero. */
ALWAYS_INLINE int32_t apply_prepared_scale(int32_t value, prepared_scale scale) {
    int32_t offset = scale.offset - 2 * (value < 0);
#if defined(__riscv_mul) && __riscv_xlen == 32 /* GCC would use three multiplications */
    int32_t product;
    __asm__("mulh %0, %1, %2" : "=r"(product) : "r"(4 * value), "r"(scale.multiplier));
#else
    int32_t product = multiply_high_signed(4 * value, scale.multiplier);
#endif
    return (product + offset) >> scale.shift;
}

/* The range contains the zero point, so the sign of `value` tells which limit can apply. After a
 * ReLU, a negative value needs no arithmetic. */
ALWAYS_INLINE int8_t requantize_prepared(int32_t value, prepared_scale scale,
                                         prepared_range range) {
    int32_t result = range.min;
    if (value >= 0) {
        result = min_int32(apply_prepared_scale(value, scale), range.max);
    } else if (range.is_two_sided) {
        result = max_int32(apply_prepared_scale(value, scale), range.min);
    }
    PIN_VALUE(result);
    return (int8_t)result;
}

ALWAYS_INLINE void finish_output(int8_t *output, int32_t byte_count, tinyml_output_range range) {
    (void)output, (void)byte_count, (void)range;
}

#endif
#endif
