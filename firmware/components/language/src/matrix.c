#include "matrix.h"

#include <math.h>

#include "portable_math.h"

quantized_matrix matrix_read_next(memory_cursor *cursor) {
    const matrix_header *header = CONSUME_ARRAY(cursor, matrix_header, 1);
    quantized_matrix matrix = {
        .row_count = header->row_count, .column_count = header->column_count, .bits = header->bits};
    matrix.row_bytes = round_up(matrix.column_count * matrix.bits, 8 * BLOCK_BYTES) / 8;
    matrix.scales = CONSUME_ARRAY(cursor, float, matrix.row_count);
    matrix.biases = header->has_biases ? CONSUME_ARRAY(cursor, float, matrix.row_count) : NULL;
    matrix.codes = consume_bytes(cursor, (size_t)matrix.row_count * (size_t)matrix.row_bytes);
    return matrix;
}

/* Returns the signed weight in bit field number `field` of `lane`. */
static inline int16_t unpack_weight(uint16_t lane, int field, int bits) {
    return (int16_t)((lane >> field * bits & ((1 << bits) - 1)) - (1 << (bits - 1)));
}

void matrix_dequantize_row(const quantized_matrix *matrix, int row, float *output) {
    const uint16_t *lanes = matrix->codes + row * (matrix->row_bytes / 2);
    for (int i = 0, block_size = get_columns_per_block(matrix->bits); i < matrix->column_count;
         i++) {
        int weight = unpack_weight(lanes[i / block_size * LANE_COUNT + i % LANE_COUNT],
                                   i % block_size / LANE_COUNT, matrix->bits);
        output[i] = (float)weight * matrix->scales[row];
    }
}

float matrix_quantize_vector(const float *input, int count, int max_magnitude, int16_t *output) {
    float peak = 1e-20f;
    for (int i = 0; i < count; i++) peak = fabsf(input[i]) > peak ? fabsf(input[i]) : peak;
    float gain = (float)max_magnitude / peak;
    for (int i = 0; i < count; i++) output[i] = (int16_t)round_to_int(input[i] * gain);
    return 1 / gain;
}

/* Processes one bit field of all lanes at a time, which the host's compiler can vectorize. */
static inline void sum_rows(const quantized_matrix *matrix, int bits, int block_count,
                            const int16_t *activations, float *sums) {
    for (int row = 0, field_count = 16 / bits; row < matrix->row_count; row++) {
        const uint16_t *lanes = matrix->codes + row * (matrix->row_bytes / 2);
        const int16_t *inputs = activations;
        int32_t sum = 0;
        for (int block = 0; block < block_count; block++, lanes += LANE_COUNT) {
            for (int field = 0; field < field_count; field++, inputs += LANE_COUNT) {
#pragma GCC unroll 1
                for (int lane = 0; lane < LANE_COUNT; lane++) {
                    sum += unpack_weight(lanes[lane], field, bits) * inputs[lane];
                }
            }
        }
        sums[row] = (float)sum;
    }
}

void matrix_multiply_vector(const matrix_context *context, const quantized_matrix *matrix,
                            const float *input, float *output) {
    int block_size = get_columns_per_block(matrix->bits);
    int block_count = (matrix->column_count + block_size - 1) / block_size;
    float input_scale =
        matrix_quantize_vector(input, matrix->column_count, MAX_ACTIVATION, context->activations);
    for (int i = matrix->column_count; i < block_count * block_size; i++) {
        context->activations[i] = 0;
    }

    if (context->use_simd) {
        matrix_sum_rows_simd(matrix, block_count, context->activations, output);
    } else if (matrix->bits == 4) {
        sum_rows(matrix, 4, block_count, context->activations, output);
    } else {
        sum_rows(matrix, 8, block_count, context->activations, output);
    }
    if (matrix->scales) {
        for (int i = 0; i < matrix->row_count; i++) output[i] *= input_scale * matrix->scales[i];
    } else {
        for (int i = 0; i < matrix->row_count; i++) output[i] *= input_scale;
    }
    if (matrix->biases) {
        for (int i = 0; i < matrix->row_count; i++) output[i] += matrix->biases[i];
    }
}
