/* The arithmetic of a convolution tile, with Arm's DSP instructions. conv_portable.h describes the
 * interface. An operand is a pair of one position's inputs: bytes 0 and 2 of a step, or 1 and 3.
 * The weights of those two bytes are paired as they are loaded. */
#ifndef TINYML_CONV_TILE_DSP_H
#define TINYML_CONV_TILE_DSP_H

#include "arm_dsp.h"
#include "requantization.h"

#ifdef TINYML_ARM_DSP

#define TILE_CHANNEL_COUNT(position_count) ((position_count) == 1 ? 8 : 2)
#define STEP_WORD_COUNT(position_count) (2 * (position_count))
#define UNROLLS_STEPS true
#define SUM_OFFSET_PER_BYTE 0

ALWAYS_INLINE void pack_step(const int8_t *patch, int32_t stride, int position_count,
                             int32_t *operands) {
    int32_t words[STEP_WORD_COUNT(4)]; /* stored together, so that the stores are merged */
    UNROLLED for (int i = 0; i < position_count; i++) {
        int32_t bytes = dsp_load_word(patch + i * stride);
        words[i] = dsp_extend_even_bytes(bytes);
        words[position_count + i] = dsp_extend_odd_bytes(bytes);
    }
    UNROLLED for (int i = 0; i < 2 * position_count; i++) operands[i] = words[i];
}

/* `weight_bytes` holds two channels' weights for the first input, and then for the second. */
ALWAYS_INLINE void accumulate_two_channels(const int32_t *operands, int32_t weight_bytes,
                                           int position_count, int32_t *sums) {
    int32_t weights[2] = {dsp_extend_even_bytes(weight_bytes), dsp_extend_odd_bytes(weight_bytes)};
    int32_t inputs[2];
    UNROLLED for (int i = 0; i < position_count; i++) {
        if (i % 2 == 0 && i + 1 < position_count) {
            dsp_load_two_words(operands + i, &inputs[0], &inputs[1]);
        } else if (i % 2 == 0) {
            inputs[0] = operands[i];
        }
        UNROLLED for (int channel = 0; channel < 2; channel++) {
            int32_t *sum = sums + channel * position_count + i;
            *sum = dsp_accumulate_pairs(*sum, inputs[i % 2], weights[channel]);
        }
    }
}

/* Four positions by two channels take every register. One position can have more channels. */
ALWAYS_INLINE void accumulate_step(const int32_t *operands, const int8_t *weights,
                                   int position_count, int32_t *sums) {
    const int channel_count = TILE_CHANNEL_COUNT(position_count);
    UNROLLED for (int i = 0; i < 2; i++, operands += position_count, weights += TINYML_LANES) {
        if (position_count > 1) {
            int32_t first = dsp_load_half(weights);
            int32_t second = dsp_load_half(weights + 2 * TINYML_LANES);
            accumulate_two_channels(operands, dsp_pack_low_halves(first, second), position_count,
                                    sums);
            continue;
        }
        UNROLLED for (int channel = 0; channel < channel_count; channel += 4) {
            int32_t first = dsp_load_word(weights + channel);
            int32_t second = dsp_load_word(weights + channel + 2 * TINYML_LANES);
            int32_t low = dsp_pack_low_halves(first, second);
            int32_t high = dsp_pack_high_halves(first, second);
            accumulate_two_channels(operands, high, 1, sums + channel + 2);
            accumulate_two_channels(operands, low, 1, sums + channel);
        }
    }
}

ALWAYS_INLINE int32_t decode_sum(const int32_t *sums, int index, int position_count,
                                 int32_t bias, int32_t sum_offset) {
    (void)position_count, (void)sum_offset;
    return add_wrapping(sums[index], bias);
}

#endif
#endif
