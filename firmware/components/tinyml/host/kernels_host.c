/* Kernels for the pipeline's host, which process a whole group of channels at once. Their results
 * equal those of the portable kernels. No firmware or package contains them. */
#include "../src/kernels/requantization.h"

#ifdef __AVX2__
#include "groups_avx2.h"
#else
#include "groups_generic.h"
#endif

#define MAX_PATCH_BYTES 4096 /* bounds the stack; a longer patch uses the portable kernel */

/* The constants are padded to whole groups. */
ALWAYS_INLINE void requantize_group(const tinyml_requantization *params, int32_t first_channel,
                                    group sums, int8_t *output) {
    group values = scale_group(add_groups(sums, load_words(params->bias + first_channel)),
                               load_words(params->multiplier + first_channel),
                               load_bytes(params->shift + first_channel));
    store_group(values, params->output_range, output);
}

static void run_host_conv(const tinyml_conv *layer, int8_t *arena, int32_t row) {
    if (layer->patch_bytes > MAX_PATCH_BYTES) {
        tinyml_portable.conv(layer, arena, row);
        return;
    }
    const tinyml_filter *filter = &layer->filter;
    const int8_t *patch = tinyml_run_im2col(layer, arena, row);
    int8_t *output = arena + get_row_offset(&filter->output, row, 0);
    int32_t quad_count = layer->patch_bytes / 4;
    input_quad quads[MAX_PATCH_BYTES / 4];
    for (int32_t n = filter->position_count; n > 0; n--, patch += filter->input_stride_bytes) {
        const int8_t *weights = layer->weights;
        for (int32_t index = 0; index < quad_count; index++) {
            quads[index] = load_quad(patch + 4 * index);
        }
        for (int32_t channel = 0; channel < filter->channel_count; channel += TINYML_LANES) {
            group sums = accumulate_quads(quads, quad_count, weights);
            requantize_group(&filter->requantization, channel, sums, output);
            weights += layer->patch_bytes * TINYML_LANES, output += TINYML_LANES;
        }
    }
}

static void run_host_depthwise(const tinyml_depthwise *layer, int8_t *arena, int32_t row) {
    const tinyml_filter *filter = &layer->filter;
    const int32_t *tap_offsets =
        get_tap_offsets(&filter->input, row, arena + filter->scratch_offset);
    int8_t *output = arena + get_row_offset(&filter->output, row, 0);
    for (int32_t position = 0; position < filter->position_count; position++) {
        const int8_t *input = arena + position * filter->input_stride_bytes;
        const int8_t *weights = layer->weights;
        for (int32_t channel = 0; channel < filter->channel_count; channel += TINYML_LANES) {
            group sums = broadcast_group(0);
            for (int32_t tap = 0; tap < filter->input.tap_count; tap++) {
                const int8_t *x = input + channel + tap_offsets[tap];
                for (int32_t n = layer->kernel_width; n > 0; n--) {
                    sums = add_groups(sums, multiply_groups(load_bytes(x), load_bytes(weights)));
                    x += layer->dilation_bytes, weights += layer->weight_stride_bytes;
                }
            }
            requantize_group(&filter->requantization, channel, sums, output);
            output += TINYML_LANES;
        }
    }
}

ALWAYS_INLINE group scale_uniformly(group values, tinyml_scale scale) {
    return scale_group(values, broadcast_group(scale.multiplier), broadcast_group(scale.shift));
}

ALWAYS_INLINE group load_addend(const int8_t *input, int32_t zero_point, tinyml_scale scale) {
    group values = add_groups(load_bytes(input), broadcast_group(-zero_point));
    return scale_uniformly(multiply_groups(values, broadcast_group(ADD_HEADROOM)), scale);
}

static void run_host_add(const tinyml_add *shared_layer, int8_t *arena, int32_t row) {
    const tinyml_add layer = *shared_layer; /* a copy that no store can alias */
    const int8_t *x = arena + get_row_offset(&layer.input, row, 0);
    const int8_t *y = arena + get_row_offset(&layer.second_input, row, 0);
    int8_t *output = arena + get_row_offset(&layer.output, row, 0);
    for (int32_t i = 0; i < layer.row_bytes; i += TINYML_LANES) {
        group sums = add_groups(load_addend(x + i, layer.zero_points[0], layer.scales[0]),
                                load_addend(y + i, layer.zero_points[1], layer.scales[1]));
        store_group(scale_uniformly(sums, layer.scales[2]), layer.output_range, output + i);
    }
}

static void run_host_dot(const tinyml_conv *layer, int8_t *arena, int32_t row) {
    tinyml_portable.dot(layer, arena, row);
}

static void run_host_mul(const tinyml_mul *layer, int8_t *arena, int32_t row) {
    tinyml_portable.mul(layer, arena, row);
}

static void run_host_max_pool(const tinyml_pool *layer, int8_t *arena, int32_t row) {
    tinyml_portable.max_pool(layer, arena, row);
}

static void run_host_fill(int8_t *destination, int8_t value, int32_t byte_count) {
    tinyml_portable.fill(destination, value, byte_count);
}

const tinyml_kernels tinyml_host = {
    .name = "host",
    .conv = run_host_conv,
    .dot = run_host_dot,
    .depthwise = run_host_depthwise,
    .mul = run_host_mul,
    .add = run_host_add,
    .max_pool = run_host_max_pool,
    .extremum = tinyml_run_extremum,
    .lookup = tinyml_run_lookup,
    .multiply_int8 = tinyml_multiply_int8,
    .multiply_int16 = tinyml_multiply_int16,
    .copy = tinyml_run_copy,
    .fill = run_host_fill,
};
