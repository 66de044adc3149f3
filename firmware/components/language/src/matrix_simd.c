/* The SIMD dot products. Codes are masked out of their lanes as unsigned values. Their zero point's
 * contribution is subtracted from each sum afterwards, in arithmetic that may wrap. */
#include "matrix.h"
#include "tinyml/simd_intrinsics.h"

enum { CODES, FIELD, ACTIVATIONS, MASK }; /* registers */

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Accumulates the lowest bit field of CODES, and loads the next activations from `inputs`. A row's
 * last load reads past their end. */
ALWAYS_INLINE const int16_t *accumulate_field(simd_unit *unit, const int16_t *inputs,
                                              bool is_last) {
    EE_AND(FIELD, CODES, MASK);
    EE_DOT_LOAD(s16, FIELD, ACTIVATIONS, ACTIVATIONS, inputs, 16);
    if (!is_last) EE_SHIFT_32(CODES, CODES);
    return inputs;
}

ALWAYS_INLINE void sum_rows(const quantized_matrix *matrix, int bits, int block_count,
                            const int16_t *activations, float *sums) {
    static const int16_t MASKS[] = {0x0F, 0xFF};
    DECLARE_SIMD_UNIT;
    uint32_t offset = 0;
    for (int i = 0; i < block_count * get_columns_per_block(bits); i++) {
        offset += (uint32_t)activations[i];
    }
    offset <<= bits - 1;

    const int16_t *mask = &MASKS[bits == 8];
    const uint16_t *row = matrix->codes;
    int stride = matrix->row_bytes / 2;
    EE_BROADCAST(16, MASK, mask, 0);
    for (float *end = sums + matrix->row_count; sums != end; row += stride) {
        const uint16_t *lanes = row, *row_end = row + block_count * LANE_COUNT;
        const int16_t *inputs = activations;
        int32_t sum;
        EE_ZERO_ACCX();
        EE_LOAD(ACTIVATIONS, inputs, 16);
        do {
            EE_LOAD(CODES, lanes, 16);
            EE_SET_SHIFT(bits); /* in the loop, since GCC may change it even for a constant shift */
            if (bits == 4) {
                inputs = accumulate_field(unit, accumulate_field(unit, inputs, false), false);
            }
            inputs = accumulate_field(unit, accumulate_field(unit, inputs, false), true);
        } while (lanes != row_end);
        EE_READ_ACCX(sum);
        *sums++ = (float)(int32_t)((uint32_t)sum - offset);
    }
}

void matrix_sum_rows_simd(const quantized_matrix *matrix, int block_count,
                          const int16_t *activations, float *sums) {
    if (matrix->bits == 4) {
        sum_rows(matrix, 4, block_count, activations, sums);
    } else {
        sum_rows(matrix, 8, block_count, activations, sums);
    }
}
