/* A memmove that uses the SIMD unit, for the detector's and the front ends' sample buffers. */
#ifndef TINYML_SIMD_MEMORY_H
#define TINYML_SIMD_MEMORY_H

#include <stdbool.h>
#include <string.h>

#include "tinyml/placement.h"
#include "tinyml/simd_intrinsics.h"

/* Copies `byte_count` bytes. If the ranges overlap, `destination` must precede `source`. With
 * `use_simd`, ranges that are both aligned to TINYML_LANES are copied a vector at a time. */
static inline void copy_bytes_forward(bool use_simd, void *destination, const void *source,
                                      size_t byte_count) {
    enum { A, B, C, D, BLOCK_BYTES = 4 * TINYML_LANES };
    if (byte_count >= BLOCK_BYTES && use_simd &&
        ((uintptr_t)destination | (uintptr_t)source) % TINYML_LANES == 0) {
        DECLARE_SIMD_UNIT;
        const char *end = (char *)destination + byte_count / BLOCK_BYTES * BLOCK_BYTES;
        do {
            EE_LOAD(A, source, 16), EE_LOAD(B, source, 16);
            EE_LOAD(C, source, 16), EE_LOAD(D, source, 16);
            EE_STORE(A, destination, 16), EE_STORE(B, destination, 16);
            EE_STORE(C, destination, 16), EE_STORE(D, destination, 16);
        } while (destination != end);
        byte_count %= BLOCK_BYTES;
    }
    /* memcpy is often much faster than memmove. */
    bool overlaps = (uintptr_t)source - (uintptr_t)destination < byte_count;
    if (byte_count) (overlaps ? memmove : memcpy)(destination, source, byte_count);
}

#endif
