/* Z-score normalization for the windowed front ends. */
#ifndef TINYML_STANDARDIZATION_H
#define TINYML_STANDARDIZATION_H

#include <stdbool.h>

#include "tinyml/fixed_point.h"

/* Replaces `count` values that are `stride` apart with their z-scores in Q12, using the unbiased
 * variance. `min_deviation` is added to the standard deviation in quadrature, so that a constant
 * input gives zeros. Requires |value| < 2^23 and 2 <= count < 2^14. */
static inline void standardize_values(int32_t *values, int count, int stride,
                                      int32_t min_deviation) {
    int64_t sum = 0, sum_of_squares = 0;
    const int32_t one = 1 << TINYML_LOG_BITS;
    for (int i = 0; i < count; i++) sum += values[i * stride];
    for (int i = 0; i < count; i++) {
        values[i * stride] -= (int32_t)(sum / count);
        sum_of_squares += (int64_t)values[i * stride] * values[i * stride];
    }
    uint64_t variance =
        (uint64_t)(sum_of_squares / (count - 1) + (int64_t)min_deviation * min_deviation);
    int32_t deviation = (int32_t)sqrt_uint64(variance);
    for (int i = 0; i < count; i++) {
        int32_t value = values[i * stride];
        bool fits_int32 = abs_int32(value) <= INT32_MAX / one; /* avoids a 64-bit division */
        values[i * stride] =
            fits_int32 ? value * one / deviation : (int32_t)((int64_t)value * one / deviation);
    }
}

#endif
