/* The portable convolution. It computes tiles of a few positions by a few channels, whose
 * accumulators stay in registers, so that each load serves several multiplications.
 *
 * A step is four bytes of a patch. Either conv_tile_dsp.h or conv_tile_generic.h defines:
 * - pack_step(), which converts a step of each position to STEP_WORD_COUNT words of operands.
 * - accumulate_step(), which adds their products to `sums` [TILE_CHANNEL_COUNT][position_count].
 * - decode_sum(), which returns a position's sum of products plus `bias`, from a channel's `sums`.
 *   Its `sum_offset` is SUM_OFFSET_PER_BYTE times the patch's size.
 * - UNROLLS_STEPS, which is true if a step is too short to hide the cost of its loop.
 * `position_count` is a constant in each inlined copy of a function. */
#ifndef TINYML_CONV_PORTABLE_H
#define TINYML_CONV_PORTABLE_H

#include "conv_tile_dsp.h"
#include "conv_tile_generic.h"
#include "prepared_scale.h"

#define MAX_TILE_SUM_COUNT 16
#define STACK_OPERAND_COUNT 128

/* The positions of one tile, for as many channels as scratch can hold the sums of. */
typedef struct {
    const tinyml_conv *layer;
    const int8_t *patch; /* of the first position */
    int8_t *output;      /* of the first position and channel 0 */
    int32_t *sums;       /* [channel_count][positions], in scratch */
    int32_t *operands;   /* [max_step_count][STEP_WORD_COUNT] */
    int32_t max_step_count, first_channel, channel_count;
} conv_block;

ALWAYS_INLINE void pack_patches(const conv_block *block, int32_t offset, int32_t step_count,
                                int position_count) {
    const int8_t *patch = block->patch + offset, *end = patch + 4 * step_count;
    int32_t stride = block->layer->filter.input_stride_bytes, *operands = block->operands;
    do {
        pack_step(patch, stride, position_count, operands);
        operands += STEP_WORD_COUNT(position_count);
    } while ((patch += 4) != end);
}

/* Accumulates `step_count` packed steps, which start at byte `offset` of the patches. */
ALWAYS_INLINE void accumulate_block(const conv_block *block, int32_t offset, int32_t step_count,
                                    int position_count) {
    const int word_count = STEP_WORD_COUNT(position_count);
    const int channel_count = TILE_CHANNEL_COUNT(position_count);
    const int sum_count = channel_count * position_count;
    /* These are volatile to keep them on the stack, because the inner loop needs every register. */
    const int32_t *volatile start = block->operands;
    const int32_t *volatile end = start + step_count * word_count;
    const int32_t *volatile unrolled_end = start + (step_count & ~3) * word_count;
    const int8_t *volatile tile_weights = block->layer->weights + offset * TINYML_LANES +
                                          block->first_channel * block->layer->patch_bytes;
    int32_t *volatile tile_sums = block->sums;
    volatile int32_t group_gap = (block->layer->patch_bytes - 1) * TINYML_LANES;
    volatile int32_t channel = 0, end_channel = block->channel_count, is_first_part = offset == 0;
    for (;;) {
        int32_t sums[MAX_TILE_SUM_COUNT];
        if (is_first_part) {
            UNROLLED for (int i = 0; i < sum_count; i++) sums[i] = 0;
        } else {
            const int32_t *source = tile_sums;
            UNROLLED for (int i = 0; i < sum_count; i++) sums[i] = source[i];
        }
        const int32_t *x = start;
        const int8_t *weights = tile_weights + channel;
#define RUN_STEP(i) \
    accumulate_step(x + i * word_count, weights + i * 4 * TINYML_LANES, position_count, sums)
#define ADVANCE_STEPS(count)                                      \
    x += count * word_count, weights += count * 4 * TINYML_LANES; \
    PIN_VALUE(x);                                                 \
    PIN_VALUE(weights)
        while (UNROLLS_STEPS && x != unrolled_end) {
            RUN_STEP(0), RUN_STEP(1), RUN_STEP(2), RUN_STEP(3);
            ADVANCE_STEPS(4);
        }
        while (x != end) {
            RUN_STEP(0);
            ADVANCE_STEPS(1);
        }
#undef RUN_STEP
#undef ADVANCE_STEPS
        int32_t *destination = tile_sums;
        UNROLLED for (int i = 0; i < sum_count; i++) destination[i] = sums[i];
        tile_sums = destination + sum_count;
        int32_t next_channel = channel + channel_count;
        if (next_channel >= end_channel) return;
        if (next_channel % TINYML_LANES == 0) tile_weights += group_gap;
        channel = next_channel;
    }
}

ALWAYS_INLINE int32_t get_sum_offset(const conv_block *block) {
    return (int32_t)((uint32_t)block->layer->patch_bytes * SUM_OFFSET_PER_BYTE);
}

/* Requantizes the block's channel `index`, whatever its scale. */
static NEVER_INLINE void requantize_any_channel(const conv_block *block, int32_t index,
                                                int position_count) {
    const tinyml_filter *filter = &block->layer->filter;
    const int32_t *sums = block->sums + index * position_count;
    int32_t channel = block->first_channel + index;
    for (int i = 0; i < position_count; i++) {
        int32_t sum = decode_sum(sums, i, position_count, 0, get_sum_offset(block));
        requantize_channels(&filter->requantization, channel, 1, &sum,
                            block->output + i * filter->group_count * TINYML_LANES + channel);
    }
}

/* Requantizes the block's channels from `index` on, until it cannot prepare a channel's scale.
 * Returns the number of channels that remain. */
ALWAYS_INLINE int32_t requantize_block(const conv_block *block, int32_t index, int position_count) {
    const tinyml_filter *filter = &block->layer->filter;
    const int32_t channel = block->first_channel + index;
    const int32_t *biases = filter->requantization.bias + channel;
    const int32_t *multipliers = filter->requantization.multiplier + channel;
    const int8_t *shifts = filter->requantization.shift + channel;
    const int32_t *sums = block->sums + index * position_count;
    const prepared_range range = prepare_range(filter->requantization.output_range);
    int8_t *output = block->output + channel;
    const int8_t *volatile end = output + (block->channel_count - index);
    int32_t stride = filter->group_count * TINYML_LANES, sum_offset = get_sum_offset(block);
    if (SUM_OFFSET_PER_BYTE) PIN_VALUE(sum_offset);
    do {
        tinyml_scale scale = {*multipliers++, *shifts++};
        int32_t bias = *biases++;
        if (!can_prepare_scale(scale, bias)) break;
        prepared_scale prepared = prepare_scale(scale, range);
        int8_t *result = output;
        UNROLLED for (int i = 0; i < position_count; i++) {
            if (i > 0) result += stride;
            int32_t sum = decode_sum(sums, i, position_count, bias, sum_offset);
            *result = requantize_prepared(sum, prepared, range);
        }
        sums += position_count;
        PIN_VALUE(output);
    } while (++output != end);
    return (int32_t)(end - output);
}

/* The loops that are compiled once for each number of positions. */
typedef struct {
    int position_count;
    void (*pack)(const conv_block *block, int32_t offset, int32_t step_count);
    void (*accumulate)(const conv_block *block, int32_t offset, int32_t step_count);
    int32_t (*requantize)(const conv_block *block, int32_t index);
} conv_tile;

#define DEFINE_CONV_TILE(n)                                                                        \
    static void pack_patches_##n(const conv_block *block, int32_t offset, int32_t step_count) {    \
        pack_patches(block, offset, step_count, n);                                                \
    }                                                                                              \
    static void accumulate_block_##n(const conv_block *block, int32_t offset,                      \
                                     int32_t step_count) {                                         \
        accumulate_block(block, offset, step_count, n);                                            \
    }                                                                                              \
    static int32_t requantize_block_##n(const conv_block *block, int32_t index) {                  \
        return requantize_block(block, index, n);                                                  \
    }                                                                                              \
    static const conv_tile conv_tile_##n = {n, pack_patches_##n, accumulate_block_##n,             \
                                            requantize_block_##n}

DEFINE_CONV_TILE(1);
DEFINE_CONV_TILE(3);
DEFINE_CONV_TILE(4);

/* Returns the next tile for `position_count` remaining positions. Six are fastest as 3 + 3. */
ALWAYS_INLINE const conv_tile *select_tile(int32_t position_count) {
    if (position_count < 3) return &conv_tile_1;
    return position_count == 3 || position_count == 6 ? &conv_tile_3 : &conv_tile_4;
}

ALWAYS_INLINE void compute_block(const conv_block *block, const conv_tile *tile, bool can_prepare) {
    int32_t patch_bytes = block->layer->patch_bytes;
    for (int32_t offset = 0; offset < patch_bytes; offset += 4 * block->max_step_count) {
        int32_t step_count = min_int32((patch_bytes - offset) >> 2, block->max_step_count);
        tile->pack(block, offset, step_count);
        tile->accumulate(block, offset, step_count);
    }
    for (int32_t index = 0; index < block->channel_count; index++) {
        if (can_prepare) index = block->channel_count - tile->requantize(block, index);
        if (index == block->channel_count) break;
        requantize_any_channel(block, index, tile->position_count);
    }
}

/* The sums come first in scratch. The operands follow, or are on the stack if that is larger. */
static void run_portable_conv(const tinyml_conv *layer, int8_t *arena, int32_t row) {
    const tinyml_filter *filter = &layer->filter;
    const int32_t position_bytes = filter->group_count * TINYML_LANES;
    const int32_t scratch_vector_count = filter->batch_size * filter->group_count;
    const bool can_prepare = layer->patch_bytes < MAX_PREPARED_SUM / (128 * 128) &&
                             can_prepare_range(filter->requantization.output_range);
    int32_t stack_operands[STACK_OPERAND_COUNT];
    int8_t *output = arena + get_row_offset(&filter->output, row, 0);
    conv_block block;
    block.layer = layer, block.patch = tinyml_run_im2col(layer, arena, row), block.output = output;
    block.sums = (void *)(arena + filter->accumulator_offset);
    for (int32_t remaining_count = filter->position_count; remaining_count > 0;) {
        const conv_tile *tile = select_tile(min_int32(remaining_count, scratch_vector_count));
        int32_t position_count = tile->position_count;
        int32_t max_channel_count = scratch_vector_count / position_count * TINYML_LANES;
        int32_t sum_count = position_count * position_bytes;
        int32_t spare_count = scratch_vector_count * TINYML_LANES - sum_count;
        int32_t operand_count = max_int32(spare_count, STACK_OPERAND_COUNT);
        block.operands = operand_count == spare_count ? block.sums + sum_count : stack_operands;
        block.max_step_count = (operand_count / STEP_WORD_COUNT(position_count)) & ~3;
        for (int32_t first = 0; first < filter->channel_count; first += max_channel_count) {
            block.first_channel = first;
            block.channel_count = min_int32(filter->channel_count - first, max_channel_count);
            compute_block(&block, tile, can_prepare);
        }
        remaining_count -= position_count;
        block.patch += position_count * filter->input_stride_bytes;
        block.output += position_count * position_bytes;
    }
    finish_output(output, filter->position_count * position_bytes,
                  filter->requantization.output_range);
}

#endif
