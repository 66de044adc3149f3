/* The portable depthwise convolution. A 3x3 kernel runs along the row for one channel at a time,
 * with its weights in registers. Any other computes several channels of one position at a time. */
#ifndef TINYML_DEPTHWISE_PORTABLE_H
#define TINYML_DEPTHWISE_PORTABLE_H

#include "prepared_scale.h"

#define WINDOW_CHANNEL_COUNT 8 /* accumulators that fit in a 32-bit chip's registers */

/* A column is three vertically adjacent inputs or weights. accumulate_column() returns `sum` plus
 * the dot product of two columns. */
#ifdef TINYML_ARM_DSP

typedef struct {
    int32_t top_pair, bottom;
} window_column;

ALWAYS_INLINE window_column create_column(int8_t top, int8_t middle, int8_t bottom) {
    return (window_column){dsp_pack_low_halves(top, middle), bottom};
}

ALWAYS_INLINE int32_t accumulate_column(int32_t sum, window_column a, window_column b) {
    sum = dsp_accumulate_low_halves(sum, a.bottom, b.bottom);
    return dsp_accumulate_pairs(sum, a.top_pair, b.top_pair);
}

#else

typedef struct {
    int32_t top, middle, bottom;
} window_column;

ALWAYS_INLINE window_column create_column(int8_t top, int8_t middle, int8_t bottom) {
    return (window_column){top, middle, bottom};
}

ALWAYS_INLINE int32_t accumulate_column(int32_t sum, window_column a, window_column b) {
    sum += a.top * b.top + a.middle * b.middle + a.bottom * b.bottom;
    PIN_VALUE(sum);
    return sum;
}

#endif

/* Returns the column at `*x`, and advances `*x` to the next. */
ALWAYS_INLINE window_column read_column(const int8_t **x, int32_t middle_offset,
                                        int32_t bottom_offset, int32_t dilation) {
    window_column column = create_column(**x, (*x)[middle_offset], (*x)[bottom_offset]);
    *x += dilation;
    PIN_VALUE(*x);
    return column;
}

/* One group of channels in an output row. The pointers are to its first channel and position. */
typedef struct {
    const tinyml_depthwise *layer;
    const int8_t *input; /* the arena, plus the group's offset in a position */
    const int32_t *tap_offsets;
    const int8_t *weights;
    int8_t *output;
    int32_t first_channel, channel_count;
} depthwise_group;

/* Computes a group with a 3x3 kernel, or returns false if it cannot prepare a channel's scale.
 * `is_sliding` is a constant, and means that adjacent windows share two columns. Each column is
 * then loaded once, and added to the sums of all three windows that contain it. */
ALWAYS_INLINE bool compute_3x3_group(const depthwise_group *group, bool is_sliding) {
    const tinyml_filter *filter = &group->layer->filter;
    const tinyml_requantization *params = &filter->requantization;
    const prepared_range range = prepare_range(params->output_range);
    const int32_t middle_offset = group->tap_offsets[1] - group->tap_offsets[0];
    const int32_t bottom_offset = group->tap_offsets[2] - group->tap_offsets[0];
    const int32_t dilation = group->layer->dilation_bytes;
    const int32_t window_gap = filter->input_stride_bytes - 3 * dilation;
    const int32_t output_stride = filter->group_count * TINYML_LANES;
    /* These are volatile to keep them on the stack, and the registers for the inner loop. */
    const volatile int32_t row_bytes = filter->position_count * output_stride;
    const int32_t *volatile biases = params->bias + group->first_channel;
    const int32_t *volatile multipliers = params->multiplier + group->first_channel;
    const int8_t *volatile shifts = params->shift + group->first_channel;
    const int8_t *volatile input = group->input + group->tap_offsets[0];
    const int8_t *volatile group_weights = group->weights;
    int8_t *volatile group_output = group->output;
    if (!can_prepare_range(params->output_range)) return false;
    for (int32_t lane = group->channel_count - 1; lane >= 0; lane--) {
        PIN_VALUE(lane);
        int32_t bias = biases[lane];
        tinyml_scale scale = {multipliers[lane], shifts[lane]};
        if (!can_prepare_scale(scale, bias)) return false;
        prepared_scale prepared = prepare_scale(scale, range);
        const int8_t *w = group_weights + lane, *x = input + lane;
        PIN_VALUE(w);
        window_column weights[3];
        UNROLLED for (int i = 0; i < 3; i++, w += TINYML_LANES) {
            weights[i] = create_column(w[0], w[3 * TINYML_LANES], w[6 * TINYML_LANES]);
        }
        int8_t *output = group_output + lane, *end = output + row_bytes;
#define NEXT_COLUMN() read_column(&x, middle_offset, bottom_offset, dilation)
        do {
            int32_t sum = accumulate_column(bias, NEXT_COLUMN(), weights[0]);
            window_column column = NEXT_COLUMN();
            do {
                sum = accumulate_column(sum, column, weights[1]);
                int32_t next_sum = is_sliding ? accumulate_column(bias, column, weights[0]) : 0;
                column = NEXT_COLUMN();
                sum = accumulate_column(sum, column, weights[2]);
                *output = requantize_prepared(sum, prepared, range);
                output += output_stride, sum = next_sum;
            } while (is_sliding && output != end);
            x += window_gap;
        } while (!is_sliding && output != end);
#undef NEXT_COLUMN
    }
    return true;
}

static NEVER_INLINE bool compute_sliding_group(const depthwise_group *group) {
    return compute_3x3_group(group, true);
}

static NEVER_INLINE bool compute_strided_group(const depthwise_group *group) {
    return compute_3x3_group(group, false);
}

/* Writes the accumulators of the position at `input` to `output` [TINYML_LANES]. */
static NEVER_INLINE void accumulate_window(const depthwise_group *group, const int8_t *input,
                                           int32_t *output) {
    const tinyml_depthwise *layer = group->layer;
    int32_t dilation = layer->dilation_bytes, kernel_bytes = layer->kernel_width * dilation;
    int32_t weight_stride = layer->weight_stride_bytes;
    const int32_t *taps_end = group->tap_offsets + layer->filter.input.tap_count;
    for (int32_t lane = 0; lane < group->channel_count; lane += WINDOW_CHANNEL_COUNT) {
        const int8_t *weights = group->weights + lane;
        const int32_t *tap_offset = group->tap_offsets;
        int32_t sums[WINDOW_CHANNEL_COUNT] = {0};
        do {
            const int8_t *x = input + lane + *tap_offset, *end = x + kernel_bytes;
            do {
                UNROLLED for (int i = 0; i < WINDOW_CHANNEL_COUNT; i++) {
                    sums[i] += x[i] * weights[i];
                }
                weights += weight_stride;
            } while ((x += dilation) != end);
        } while (++tap_offset != taps_end);
        UNROLLED for (int i = 0; i < WINDOW_CHANNEL_COUNT; i++) output[lane + i] = sums[i];
    }
}

static NEVER_INLINE void compute_any_group(const depthwise_group *group) {
    const tinyml_filter *filter = &group->layer->filter;
    for (int32_t position = 0; position < filter->position_count; position++) {
        int32_t sums[TINYML_LANES];
        accumulate_window(group, group->input + position * filter->input_stride_bytes, sums);
        requantize_channels(&filter->requantization, group->first_channel, group->channel_count,
                            sums, group->output + position * filter->group_count * TINYML_LANES);
    }
}

static void run_portable_depthwise(const tinyml_depthwise *layer, int8_t *arena, int32_t row) {
    const tinyml_filter *filter = &layer->filter;
    const int32_t *tap_offsets =
        get_tap_offsets(&filter->input, row, arena + filter->scratch_offset);
    const int8_t *weights = layer->weights;
    int8_t *output = arena + get_row_offset(&filter->output, row, 0);
    bool is_3x3 = filter->input.tap_count == 3 && layer->kernel_width == 3 &&
                  layer->weight_stride_bytes == TINYML_LANES;
    bool is_sliding = filter->input_stride_bytes == layer->dilation_bytes;
    for (int32_t channel = 0; channel < filter->channel_count; channel += TINYML_LANES) {
        int32_t count = min_int32(filter->channel_count - channel, TINYML_LANES);
        depthwise_group group = {
            layer, arena + channel, tap_offsets, weights, output + channel, channel, count,
        };
        if (!is_3x3 || !(is_sliding ? compute_sliding_group : compute_strided_group)(&group)) {
            compute_any_group(&group);
        }
        weights += filter->input.tap_count * layer->kernel_width * layer->weight_stride_bytes;
    }
    finish_output(output, filter->position_count * filter->group_count * TINYML_LANES,
                  filter->requantization.output_range);
}

#endif
