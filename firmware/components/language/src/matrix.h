/* Products of 4- or 8-bit weight matrices and 13-bit activations, which are the only expensive
 * operation in any of the networks.
 *
 * A weight is (code - 2^(bits - 1)) times its row's scale. A row is a sequence of 16-byte blocks. A
 * block is 8 lanes of 16 bits: the lowest codes of the lanes are the block's first 8 columns, the
 * next codes are the next 8 columns, and so on. */
#ifndef LANGUAGE_MATRIX_H
#define LANGUAGE_MATRIX_H

#include <stdbool.h>

#include "model_format.h"

enum { BLOCK_BYTES = 16, LANE_COUNT = 8, MAX_ACTIVATION = 4095 };

/* The start of a matrix in the model file. Its scales, any biases, and its codes follow. */
typedef struct {
    int32_t row_count, column_count, bits, has_biases;
} matrix_header;

typedef struct {
    int32_t row_count, column_count; /* at most 4096 columns, so that a row's sum fits 32 bits */
    int32_t bits, row_bytes;
    const float *scales, *biases; /* each [row_count], or NULL */
    const uint16_t *codes;        /* [row_count][row_bytes / 2] */
} quantized_matrix;

typedef struct {
    int16_t *activations; /* aligned scratch for any matrix's columns, in whole blocks */
    bool use_simd;
} matrix_context;

static inline int get_columns_per_block(int bits) { return 8 * BLOCK_BYTES / bits; }

/* Returns the matrix at `cursor` in the model file, and advances past it. */
quantized_matrix matrix_read_next(memory_cursor *cursor);

/* Writes one row's weights to `output` [column_count]. */
void matrix_dequantize_row(const quantized_matrix *matrix, int row, float *output);

/* Converts `input` [column_count] to `output` [row_count], which may be the same array. */
void matrix_multiply_vector(const matrix_context *context, const quantized_matrix *matrix,
                            const float *input, float *output);

/* Quantizes `input` [count] symmetrically to `output` [count], from -max_magnitude to
 * max_magnitude, which is at most 4096. Returns the scale. */
float matrix_quantize_vector(const float *input, int count, int max_magnitude, int16_t *output);

/* Stores `value`, -128 to 127, in a row of an 8-bit matrix. The KV cache is filled this way. */
static inline void set_code(uint8_t *row, int column, int value) {
    row[(column & ~15) + 2 * (column % LANE_COUNT) + column / LANE_COUNT % 2] =
        (uint8_t)(value + 128);
}

/* Writes `sums` [row_count]: each row's exact dot product of (code - 2^(bits - 1)) and
 * `activations`, which fill `block_count` blocks. Reads one vector past them. */
void matrix_sum_rows_simd(const quantized_matrix *matrix, int block_count,
                          const int16_t *activations, float *sums);

#endif
