/* Unpacks an accumulator record into 16-bit lanes, the widest that the SIMD unit multiplies.
 *
 * Four accumulators occupy five halfwords: accumulator i starts 4i bits into halfword i. After
 * QACC's halves are zipped together, three byte shifts align each accumulator's two halfwords, and
 * a multiplication by a power of two aligns its bits. */
#ifndef TINYML_ACCUMULATOR_UNPACKING_H
#define TINYML_ACCUMULATOR_UNPACKING_H

#include "kernels_simd.h"

enum { HIGH_0, HIGH_1, LOW_0, LOW_1, A, B, FACTOR, SIGN }; /* registers */

/* Sets FACTOR, SIGN and the byte offset, which unpack_record() and its callers need. */
ALWAYS_INLINE void prepare_unpacking(simd_unit *unit) {
    static const uint16_t powers_of_two[8] TINYML_ALIGNED = {4096, 4096, 256, 256, 16, 16, 1, 1};
    const uint16_t *factors = powers_of_two;
    const int16_t *sign_bit = &SIGN_BIT;
    EE_LOAD(FACTOR, factors, 0);
    EE_BROADCAST(16, SIGN, sign_bit, 0);
    EE_SET_OFFSET(4);
}

/* Leaves each accumulator's top 16 bits in HIGH_0 or HIGH_1, and its low 4 bits at the top of LOW_0
 * or LOW_1, whose other bits are undefined. The lane order is 0, 8, 1, 9 and so on. Also loads two
 * vectors from `*preload` into A and B. Returns `record` advanced by 64 bytes. */
ALWAYS_INLINE int8_t *unpack_record(simd_unit *unit, int8_t *record, const int16_t **preload) {
    EE_LOAD(A, record, 16), EE_LOAD(LOW_0, record, 16);
    EE_LOAD(HIGH_1, record, 16), EE_LOAD(LOW_1, record, 16);
    EE_ZIP(16, A, HIGH_1), EE_ZIP(16, LOW_0, LOW_1);
    EE_EXTRACT(HIGH_0, A, HIGH_1), EE_EXTRACT(B, HIGH_1, LOW_0), EE_SHIFT_PAIR(HIGH_1, LOW_0, 8);
    EE_SET_SHIFT(0);
    EE_MULTIPLY(u16, HIGH_0, HIGH_0, FACTOR), EE_MULTIPLY(u16, LOW_0, A, FACTOR);
    EE_MULTIPLY(u16, HIGH_1, HIGH_1, FACTOR), EE_MULTIPLY(u16, LOW_1, B, FACTOR);
    EE_SET_SHIFT(16);
    EE_MULTIPLY(u16, A, A, FACTOR), EE_MULTIPLY(u16, B, B, FACTOR);
    EE_ADD_LOAD(s16, HIGH_0, HIGH_0, A, A, *preload);
    EE_ADD_LOAD(s16, HIGH_1, HIGH_1, B, B, *preload);
    return record;
}

#endif
