/* Kernels for any chip. They use Arm's DSP instructions if it has them, and otherwise plain C. */
#include "conv_portable.h"
#include "depthwise_portable.h"

#if UINTPTR_MAX > UINT32_MAX /* a host's compiler vectorizes these loops if they stay rolled */
#define UNROLLED_ON_32_BITS
#else
#define UNROLLED_ON_32_BITS UNROLLED
#endif

/* `byte_count` is a multiple of TINYML_LANES. */
ALWAYS_INLINE int32_t compute_dot_product(const int8_t *a, const int8_t *b, int32_t byte_count) {
    int32_t sum = 0;
#ifdef TINYML_ARM_DSP
    for (int32_t i = 0; i < byte_count; i += 4) {
        int32_t x = dsp_load_word(a + i), y = dsp_load_word(b + i);
        sum = dsp_accumulate_pairs(sum, dsp_extend_even_bytes(x), dsp_extend_even_bytes(y));
        sum = dsp_accumulate_pairs(sum, dsp_extend_odd_bytes(x), dsp_extend_odd_bytes(y));
    }
#else
    byte_count &= -TINYML_LANES; /* so that the compiler adds no code for a remainder */
    UNROLLED_ON_32_BITS for (int32_t i = 0; i < byte_count; i++) sum += a[i] * b[i];
#endif
    return sum;
}

static void run_portable_dot(const tinyml_conv *layer, int8_t *arena, int32_t row) {
    const tinyml_filter *filter = &layer->filter;
    const int8_t *patch = tinyml_run_im2col(layer, arena, row), *weights = layer->weights;
    int8_t *output = arena + get_row_offset(&filter->output, row, 0);
    for (int32_t channel = 0; channel < filter->channel_count;
         channel++, weights += layer->patch_bytes) {
        int32_t sum = compute_dot_product(patch, weights, layer->patch_bytes);
        requantize_channels(&filter->requantization, channel, 1, &sum, output + channel);
    }
}

static void run_portable_mul(const tinyml_mul *layer, int8_t *arena, int32_t row) {
    const tinyml_filter *filter = &layer->filter;
    const int8_t *x = arena + get_row_offset(&filter->input, row, 0);
    const int8_t *y = arena + get_row_offset(&layer->second_input, row, 0);
    int8_t *output = arena + get_row_offset(&filter->output, row, 0);
    for (int32_t i = 0; i < filter->position_count * TINYML_LANES; i++) {
        int32_t sum = x[i] * (y[i] - layer->zero_points[1]) - y[i] * layer->zero_points[0];
        requantize_channels(&filter->requantization, 0, 1, &sum, output + i);
    }
}

ALWAYS_INLINE bool is_one_half(tinyml_scale scale) {
    return scale.multiplier == 1 << 30 && scale.shift == 0;
}

/* TFLite scales the input that has the larger scale by exactly 1/2, which needs no rounding.
 * Returns false, and writes nothing, if that does not hold or a scale cannot be prepared. */
static NEVER_INLINE bool add_prepared(const tinyml_add *layer, const int8_t *const inputs[2],
                                      int8_t *output) {
    int x_index = is_one_half(layer->scales[1]), y_index = 1 - x_index;
    tinyml_scale y_scale = layer->scales[y_index];
    int32_t y_headroom = ADD_HEADROOM;
    /* The same exact product, with the right shift that a prepared scale requires. */
    if (is_one_half(y_scale)) y_scale.shift = -1, y_headroom *= 2;
    if (!is_one_half(layer->scales[x_index]) || !can_prepare_scale(y_scale, 0) ||
        !can_prepare_scale(layer->scales[2], 0) || !can_prepare_range(layer->output_range)) {
        return false;
    }
    const prepared_range range = prepare_range(layer->output_range);
    const prepared_range centered_range = prepare_range((tinyml_output_range){0, 0, 0});
    const prepared_scale y_prepared = prepare_scale(y_scale, centered_range);
    const prepared_scale sum_prepared = prepare_scale(layer->scales[2], range);
    int32_t x_bias = -layer->zero_points[x_index] * (ADD_HEADROOM / 2);
    int32_t y_bias = -layer->zero_points[y_index] * y_headroom;
    PIN_VALUE(x_bias);
    PIN_VALUE(y_bias);
    const int8_t *x = inputs[x_index], *y = inputs[y_index], *end = x + layer->row_bytes;
    for (int8_t *result = output; x != end;) {
        int32_t sum = *x++ * (ADD_HEADROOM / 2) + x_bias +
                      apply_prepared_scale(*y++ * y_headroom + y_bias, y_prepared);
        *result++ = requantize_prepared(sum, sum_prepared, range);
    }
    finish_output(output, layer->row_bytes, layer->output_range);
    return true;
}

static void run_portable_add(const tinyml_add *layer, int8_t *arena, int32_t row) {
    const int8_t *x = arena + get_row_offset(&layer->input, row, 0);
    const int8_t *y = arena + get_row_offset(&layer->second_input, row, 0);
    int8_t *output = arena + get_row_offset(&layer->output, row, 0);
    if (add_prepared(layer, (const int8_t *[]){x, y}, output)) return;
    for (int32_t i = 0; i < layer->row_bytes; i++) {
        int32_t sum = apply_scale((x[i] - layer->zero_points[0]) * ADD_HEADROOM, layer->scales[0]) +
                      apply_scale((y[i] - layer->zero_points[1]) * ADD_HEADROOM, layer->scales[1]);
        output[i] = apply_output_range(apply_scale(sum, layer->scales[2]), layer->output_range);
    }
}

/* Sets each of `maxima` [TINYML_LANES] to the larger of itself and `values`. */
ALWAYS_INLINE void update_maxima(int8_t *restrict maxima, const int8_t *values) {
#ifdef TINYML_ARM_DSP
    UNROLLED for (int i = 0; i < TINYML_LANES; i += 4) {
        dsp_store_word(maxima + i,
                       dsp_max_bytes(dsp_load_word(maxima + i), dsp_load_word(values + i)));
    }
#else
    UNROLLED_ON_32_BITS for (int i = 0; i < TINYML_LANES; i++) {
        maxima[i] = (int8_t)max_int32(maxima[i], values[i]);
    }
#endif
}

static void run_portable_max_pool(const tinyml_pool *layer, int8_t *arena, int32_t row) {
    const int32_t *tap_offsets = get_tap_offsets(&layer->input, row, arena + layer->scratch_offset);
    const int32_t *taps_end = tap_offsets + layer->input.tap_count;
    const int32_t position_bytes = layer->position_bytes;
    const int32_t kernel_bytes = layer->kernel_width * position_bytes;
    int8_t *output = arena + get_row_offset(&layer->output, row, 0);
    for (int32_t position = 0; position < layer->position_count; position++) {
        const int8_t *input = arena + position * layer->stride * position_bytes;
        for (const int8_t *end = input + position_bytes; input != end; input += TINYML_LANES) {
            int8_t maxima[TINYML_LANES];
            UNROLLED for (int i = 0; i < TINYML_LANES; i++) maxima[i] = INT8_MIN;
            for (const int32_t *tap_offset = tap_offsets; tap_offset != taps_end; tap_offset++) {
                const int8_t *x = input + *tap_offset, *kernel_end = x + kernel_bytes;
                for (; x != kernel_end; x += position_bytes) update_maxima(maxima, x);
            }
            UNROLLED for (int i = 0; i < TINYML_LANES; i++) output[i] = maxima[i];
            output += TINYML_LANES;
        }
    }
}

static void run_portable_fill(int8_t *destination, int8_t value, int32_t byte_count) {
    uint32_t word = (uint8_t)value * 0x01010101u; /* an embedded memset() may store single bytes */
    for (; byte_count > 0; byte_count -= TINYML_LANES, destination += TINYML_LANES) {
        UNROLLED for (int i = 0; i < TINYML_LANES; i += 4) {
            __builtin_memcpy(__builtin_assume_aligned(destination + i, 4), &word, 4);
        }
    }
}

TINYML_DEFINED const tinyml_kernels tinyml_portable = {
    .name = "portable",
    .conv = run_portable_conv,
    .dot = run_portable_dot,
    .depthwise = run_portable_depthwise,
    .mul = run_portable_mul,
    .add = run_portable_add,
    .max_pool = run_portable_max_pool,
    .extremum = tinyml_run_extremum,
    .lookup = tinyml_run_lookup,
    .multiply_int8 = tinyml_multiply_int8,
    .multiply_int16 = tinyml_multiply_int16,
    .copy = tinyml_run_copy,
    .fill = run_portable_fill,
};
