/* Distances for both classifiers, which always use them squared. */
#ifndef LEARNER_DISTANCE_H
#define LEARNER_DISTANCE_H

#include <stdint.h>

static inline int32_t square_int32(int32_t value) { return value * value; }

/* Returns the squared Euclidean distance of `a` and `b` [count]. `count` is a multiple of 4. */
static inline uint32_t compute_squared_distance(const uint8_t *a, const uint8_t *b, int count) {
    int32_t sum = 0;
    for (const uint8_t *end = a + count; a < end; a += 4, b += 4) {
        sum += square_int32(a[0] - b[0]) + square_int32(a[1] - b[1]) + square_int32(a[2] - b[2]) +
               square_int32(a[3] - b[3]);
    }
    return (uint32_t)sum;
}

static inline uint32_t min_uint32(uint32_t a, uint32_t b) { return a < b ? a : b; }

#endif
