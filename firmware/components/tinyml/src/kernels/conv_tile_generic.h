/* The arithmetic of a convolution tile, in plain C. conv_portable.h describes the interface.
 *
 * An operand holds the inputs of two positions, as x0 + x1 * 2^16, so that one multiplication gives
 * two products. Each half of a word has room for the sum of two products, and PAIR_OFFSET makes
 * that sum unsigned. One accumulator then adds the high halves, and another the whole words, from
 * which decode_sum() recovers the low halves. An odd last position is accumulated by itself. */
#ifndef TINYML_CONV_TILE_GENERIC_H
#define TINYML_CONV_TILE_GENERIC_H

#include "arm_dsp.h"
#include "requantization.h"

#ifndef TINYML_ARM_DSP

#ifdef __riscv /* it has twice the registers of Arm and Xtensa */
#define TILE_CHANNEL_COUNT(position_count) ((position_count) == 1 ? 16 : 4)
#else
#define TILE_CHANNEL_COUNT(position_count) ((position_count) == 1 ? 8 : 2)
#endif
#define STEP_WORD_COUNT(position_count) (4 * (((position_count) + 1) / 2))
#define UNROLLS_STEPS false
#define SUM_OFFSET_PER_BYTE (128 * 127)
#define PAIR_OFFSET (2u * SUM_OFFSET_PER_BYTE)

ALWAYS_INLINE void pack_step(const int8_t *patch, int32_t stride, int position_count,
                             int32_t *operands) {
    UNROLLED for (int i = 0; i < position_count; i += 2) {
        const int8_t *x = patch + i * stride;
        UNROLLED for (int k = 0; k < 4; k++) {
            operands[2 * i + k] = x[k] + (i + 1 < position_count ? x[stride + k] * 65536 : 0);
        }
    }
}

ALWAYS_INLINE int32_t accumulate_word(int32_t sum, uint32_t word) {
#if defined(__riscv) && __riscv_xlen == 32 /* GCC would add to `word`, and then move the result */
    __asm__ volatile("add %0, %0, %1" : "+r"(sum) : "r"(word));
#else
    sum = add_wrapping(sum, (int32_t)word);
    PIN_VALUE(sum);
#endif
    return sum;
}

ALWAYS_INLINE void accumulate_step(const int32_t *operands, const int8_t *weights,
                                   int position_count, int32_t *sums) {
    const int channel_count = TILE_CHANNEL_COUNT(position_count);
    UNROLLED for (int k = 0; k < 4; k += 2, weights += 2 * TINYML_LANES) {
        uint32_t inputs[4];
        UNROLLED for (int i = 0; i < position_count; i += 2) {
            inputs[i] = (uint32_t)operands[2 * i + k];
            inputs[i + 1] = (uint32_t)operands[2 * i + k + 1];
        }
        UNROLLED for (int channel = 0; channel < channel_count; channel++) {
            uint32_t first = (uint32_t)weights[channel];
            uint32_t second = (uint32_t)weights[channel + TINYML_LANES];
            UNROLLED for (int i = 0; i < position_count; i += 2) {
                int index = channel * position_count + i;
                uint32_t products = inputs[i] * first + inputs[i + 1] * second;
                if (i + 1 < position_count) {
                    products += PAIR_OFFSET * 0x10001;
                    sums[index + 1] = accumulate_word(sums[index + 1], products >> 16);
                }
                sums[index] = accumulate_word(sums[index], products);
            }
        }
    }
}

ALWAYS_INLINE int32_t decode_sum(const int32_t *sums, int index, int position_count,
                                 int32_t bias, int32_t sum_offset) {
    if ((index | 1) >= position_count) return add_wrapping(sums[index], bias);
    uint32_t sum = (uint32_t)sums[index] - (index % 2 ? 0 : (uint32_t)sums[index + 1] << 16);
    return add_wrapping((int32_t)sum, add_wrapping(bias, -sum_offset));
}

#endif
#endif
