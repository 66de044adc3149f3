/* Kernels in plain C that both the portable and the SIMD builds use. */
#include "requantization.h"

#define COPY_RUNS(run_bytes, alignment)                                         \
    do {                                                                        \
        memcpy(__builtin_assume_aligned(destination, alignment),                \
               __builtin_assume_aligned(source, alignment), (size_t)run_bytes); \
        source += source_stride, destination += stride;                         \
    } while (destination != end)

/* `run_count` and the destination's `stride` are positive. Short runs are copied inline. */
static NEVER_INLINE void copy_strided(int8_t *destination, int32_t stride, const int8_t *source,
                                      int32_t source_stride, int32_t run_count, int32_t run_bytes) {
    const int8_t *end = destination + run_count * stride;
    uintptr_t offsets =
        (uintptr_t)destination | (uintptr_t)source | (uintptr_t)(stride | source_stride);
    if (run_bytes == 8 && offsets % 4 == 0) COPY_RUNS(8, 4);
    else if (run_bytes == 4 && offsets % 4 == 0) COPY_RUNS(4, 4);
    else if (run_bytes == 1) COPY_RUNS(1, 1);
    else if (run_bytes == 2 && offsets % 2 == 0) COPY_RUNS(2, 2);
    else if (run_bytes == 16 && offsets % 4 == 0) COPY_RUNS(16, 4);
    else COPY_RUNS(run_bytes, 1);
}

const int8_t *tinyml_run_im2col(const tinyml_conv *layer, int8_t *arena, int32_t row) {
    const tinyml_row_view input = layer->filter.input;
    int32_t chunk_bytes = layer->chunk_bytes, stride = layer->interleave_count * chunk_bytes;
    if (!chunk_bytes) return arena + get_row_offset(&input, row, 0);
    int8_t *patches = arena + layer->filter.scratch_offset;
    for (int32_t tap = 0; tap < input.tap_count; tap++) {
        copy_strided(patches + tap * chunk_bytes, stride, arena + get_row_offset(&input, row, tap),
                     chunk_bytes, layer->chunk_count, chunk_bytes);
    }
    return patches;
}

static NEVER_INLINE void copy_runs(const tinyml_copy *layer, const int8_t *source,
                                   int8_t *destination, int32_t row) {
    for (int32_t tap = 0; tap < layer->input.tap_count;
         tap++, destination += layer->tap_stride_bytes) {
        copy_strided(destination, layer->destination_stride_bytes,
                     source + get_row_offset(&layer->input, row, tap), layer->source_stride_bytes,
                     layer->run_count, layer->run_bytes);
    }
}

NEVER_INLINE void tinyml_run_copy(const tinyml_copy *layer, const int8_t *source,
                                  int8_t *destination, int32_t row) {
    destination += get_row_offset(&layer->output, row, 0);
    if (layer->run_count * layer->input.tap_count == 1) {
        size_t byte_count = (size_t)layer->run_bytes;
        source += get_row_offset(&layer->input, row, 0);
        bool overlaps = (uintptr_t)source - (uintptr_t)destination < byte_count;
        (overlaps ? memmove : memcpy)(destination, source, byte_count);
    } else {
        copy_runs(layer, source, destination, row);
    }
}

#define DEFINE_MULTIPLY_FUNCTION(name, type)                                                   \
    void name(const int8_t *weights, const void *values, int32_t length, int32_t row_count,    \
              int32_t *sums) {                                                                 \
        typedef type __attribute__((may_alias)) value_type;                                    \
        for (; row_count > 0; row_count--) {                                                   \
            const value_type *x = values;                                                      \
            int32_t sum = 0;                                                                   \
            for (const int8_t *end = weights + length; weights != end; weights += 8, x += 8) { \
                UNROLLED for (int i = 0; i < 8; i++) sum += x[i] * weights[i];                 \
            }                                                                                  \
            *sums++ = sum;                                                                     \
        }                                                                                      \
    }
DEFINE_MULTIPLY_FUNCTION(tinyml_multiply_int8, int8_t)
DEFINE_MULTIPLY_FUNCTION(tinyml_multiply_int16, int16_t)

NEVER_INLINE void tinyml_run_extremum(const tinyml_extremum *layer, int8_t *arena, int32_t row) {
    const int8_t *x = arena + get_row_offset(&layer->input, row, 0);
    const int8_t *y = arena + get_row_offset(&layer->second_input, row, 0);
    int8_t *output = arena + get_row_offset(&layer->output, row, 0);
    bool is_minimum = layer->is_minimum;
    for (int32_t n = layer->row_bytes; n > 0; n--, x++, y++) {
        *output++ = (*x < *y) == is_minimum ? *x : *y;
    }
}

NEVER_INLINE void tinyml_run_lookup(const tinyml_lookup *layer, int8_t *arena, int32_t row) {
    const uint8_t *input = (const uint8_t *)arena + get_row_offset(&layer->input, row, 0);
    const int8_t *table = layer->table;
    int8_t *output = arena + get_row_offset(&layer->output, row, 0);
    int32_t channel_count = layer->channel_count;
    for (int32_t n = layer->position_count; n > 0;
         n--, input += layer->position_bytes, output += layer->position_bytes) {
        const uint8_t *x = input;
        int8_t *y = output;
        for (int32_t m = channel_count >> 4; m > 0; m--, x += 16, y += 16) {
            UNROLLED for (int i = 0; i < 16; i++) y[i] = table[x[i]];
        }
        for (int32_t i = 0; i < (channel_count & 15); i++) y[i] = table[x[i]];
    }
}

NEVER_INLINE void tinyml_run_softmax(const tinyml_lookup *layer, int8_t *arena, int32_t row) {
    const int8_t *input = arena + get_row_offset(&layer->input, row, 0);
    const int32_t *exponentials = layer->exponentials;
    int8_t *output = arena + get_row_offset(&layer->output, row, 0);
    int32_t channel_count = layer->channel_count;
    for (int32_t n = layer->position_count; n > 0;
         n--, input += layer->position_bytes, output += layer->position_bytes) {
        int32_t max_input = INT8_MIN;
        uint32_t total = 0; /* Q19 */
        for (int32_t i = 0; i < channel_count; i++) {
            max_input = input[i] > max_input ? input[i] : max_input;
        }
        for (int32_t i = 0; i < channel_count; i++) {
            total += (uint32_t)shift_right_rounded(exponentials[max_input - input[i]], 12);
        }
        int headroom = __builtin_clz(total);
        int32_t reciprocal = compute_reciprocal((int32_t)((total << headroom) - 0x80000000u));
        for (int32_t i = 0; i < channel_count; i++) {
            int32_t probability = multiply_q31(reciprocal, exponentials[max_input - input[i]]);
            output[i] = (int8_t)min_int32(
                (headroom < 4 ? 0 : shift_right_rounded(probability, 35 - headroom)) - 128,
                INT8_MAX);
        }
    }
}

/* Only for an average pool with padding. Any other is compiled as a depthwise layer. */
NEVER_INLINE void tinyml_run_average_pool(const tinyml_pool *layer, int8_t *arena, int32_t row) {
    const int32_t *tap_offsets = get_tap_offsets(&layer->input, row, arena + layer->scratch_offset);
    int8_t *output = arena + get_row_offset(&layer->output, row, 0);
    int32_t position_bytes = layer->position_bytes;
    int32_t top = layer->input.first_row + row * layer->input.stride;
    int32_t first_tap = -min_int32(top, 0);
    int32_t end_tap = min_int32(layer->input.tap_count, (int32_t)layer->input.row_count - top);
    for (int32_t position = 0; position < layer->position_count; position++) {
        int32_t left = position * layer->stride - layer->left_padding;
        int32_t first_x = left - min_int32(left, 0);
        int32_t end_x = min_int32(left + layer->kernel_width, layer->input_width);
        int32_t count = (end_tap - first_tap) * (end_x - first_x);
        for (int32_t channel = 0; channel < position_bytes; channel++) {
            int32_t sum = 0;
            for (int32_t tap = first_tap; tap < end_tap; tap++) {
                for (int32_t x = first_x; x < end_x; x++) {
                    sum += arena[tap_offsets[tap] + x * position_bytes + channel];
                }
            }
            *output++ = (int8_t)((sum > 0 ? sum + count / 2 : sum - count / 2) / count);
        }
    }
}
