/* Fixed-point arithmetic. Right shifts of negative numbers are assumed to be arithmetic. */
#ifndef TINYML_FIXED_POINT_H
#define TINYML_FIXED_POINT_H

#include <stdint.h>

#define TINYML_LOG_BITS 12 /* fraction bits of a logarithm */

static inline int32_t clamp_int32(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

static inline int32_t abs_int32(int32_t value) { return value < 0 ? -value : value; }

/* These return the high 32 bits of a * b. Most 32-bit chips have an instruction for each. */
static inline uint32_t multiply_high_unsigned(uint32_t a, uint32_t b) {
    return (uint32_t)((uint64_t)a * b >> 32);
}

static inline int32_t multiply_high_signed(int32_t a, int32_t b) {
    return (int32_t)((int64_t)a * b >> 32);
}

/* Returns log2(value * 2^exponent) in Q12, plus a constant bias that cancels in a difference.
 * Requires value > 0. */
static inline int32_t log2_biased_q12(uint32_t value, int exponent) {
    int leading_zeros = __builtin_clz(value);
    uint32_t x = value << leading_zeros; /* 1/2 to 1 in Q32, over which the cubic rises by 1 */
    uint32_t cubic = multiply_high_unsigned(
        x, 24974 - multiply_high_unsigned(x, 17152 - multiply_high_unsigned(x, 5112)));
    return (exponent - leading_zeros) * (1 << TINYML_LOG_BITS) + (int32_t)cubic;
}

/* Returns log2(value) in Q12, within 0.002. Requires value > 0. */
static inline int32_t log2_q12(uint32_t value) {
    return log2_biased_q12(value, 0) - log2_biased_q12(1, 0);
}

/* Returns 2^-value in Q15, within 0.05%. Requires value >= 0, in Q12. */
static inline int32_t exp2_negative(int32_t value) {
    int32_t integer_part = value >> TINYML_LOG_BITS, fraction = (value & 0xfff) << 3;
    int32_t correction =
        (fraction * (32768 - fraction) >> 15) * (6277 - (1296 * fraction >> 15)) >> 15;
    return integer_part > 15 ? 0 : (32768 - fraction / 2 - correction) >> integer_part;
}

/* Returns the square root, rounded down. Requires value >= 2^30. The linear estimate is within 5%,
 * and after two Newton iterations it is at most 1 too high. */
static inline uint32_t sqrt_normalized(uint32_t value) {
    uint32_t root = 23200 + multiply_high_unsigned(value, 43690);
    root = (root + value / root) / 2;
    root = (root + value / root) / 2;
    return root - (root > value / root);
}

/* Returns the square root, rounded down. Requires value < 2^62. */
static inline uint32_t sqrt_uint64(uint64_t value) {
    if (!value) return 0;
    int extra_bits = (33 - __builtin_clzll(value)) >> 1; /* of the root, beyond 16 */
    if (extra_bits <= 0) return sqrt_normalized((uint32_t)value << -2 * extra_bits) >> -extra_bits;
    uint32_t high = sqrt_normalized((uint32_t)(value >> 2 * extra_bits)), root = high << extra_bits;
    root += ((uint32_t)(value >> extra_bits) - high * root) / (2 * high);
    return root - ((uint64_t)root * root > value);
}

/* Increments `*count` unless it has reached `max_count`, and returns it. */
static inline int32_t increment_saturating(int32_t *count, int32_t max_count) {
    return *count < max_count ? ++*count : max_count;
}

/* Adds `value` to `*mean`. With `count` from increment_saturating(), this is the arithmetic mean of
 * the first `max_count` values, and an exponential moving average afterwards. */
static inline void update_running_mean(int32_t *mean, int32_t value, int32_t count) {
    *mean += (value - *mean) / count;
}

/* Rounds a Q12 value to Q4, adds `zero_point`, and saturates to int8. */
static inline int8_t quantize_feature(int32_t value, int zero_point) {
    int32_t offset = zero_point * 256 + 128;
    return (int8_t)clamp_int32((value + offset) >> (TINYML_LOG_BITS - 4), -128, 127);
}

/* Returns sign(value) * log2(1 + |value| / knee) as a feature. */
static inline int8_t compress_feature(int32_t value, int32_t knee) {
    int32_t logarithm = log2_q12((uint32_t)(knee + abs_int32(value))) - log2_q12((uint32_t)knee);
    return quantize_feature(value < 0 ? -logarithm : logarithm, 0);
}

/* One step of FNV-1a, on a 32-bit value. */
static inline void hash_value(uint32_t *checksum, int32_t value) {
    *checksum = (*checksum ^ (uint32_t)value) * 16777619u;
}

#endif
