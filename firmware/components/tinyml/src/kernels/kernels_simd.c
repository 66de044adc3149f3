/* SIMD kernels for the layers whose channels are independent. Each channel takes one lane. */
#include "kernels_simd.h"

/* Keeps five of the nine weight vectors in registers, and loads inputs into two others in turn.
 * `context` is the tap offsets. */
static void accumulate_depthwise_3x3(const tinyml_filter *filter, const int8_t *input,
                                     int32_t position_count, int8_t *record, const void *context) {
    enum { X, Y, W0, W1, W2, W3, W4, W };
    DECLARE_SIMD_UNIT;
    const tinyml_depthwise *layer = (const tinyml_depthwise *)filter;
    const int32_t *tap_offsets = context;
    const int8_t *weights = layer->weights;
    int32_t dilation = layer->dilation_bytes;
    /* Pointer increments from the last input of a kernel row. */
    int32_t to_next_position =
        tap_offsets[0] - tap_offsets[2] - 2 * dilation + filter->input_stride_bytes;
    int32_t to_second_row = tap_offsets[1] - tap_offsets[0] - 2 * dilation;
    int32_t to_third_row = tap_offsets[2] - tap_offsets[1] - 2 * dilation;
    input += tap_offsets[0];
    for (int32_t n = filter->group_count; n; n--) {
        const int8_t *x = input, *records_end = record + position_count * RECORD_BYTES(false);
        EE_LOAD(W0, weights, 16), EE_LOAD(W1, weights, 16), EE_LOAD(W2, weights, 16);
        EE_LOAD(W3, weights, 16), EE_LOAD(W4, weights, 16);
        do {
            EE_LOAD_STRIDED(X, x, dilation), EE_LOAD_STRIDED(Y, x, dilation);
            EE_LOAD(W, weights, 16);
            EE_ZERO_QACC();
            EE_MAC_LOAD_STRIDED(s8, X, W0, X, x, to_second_row);
            EE_MAC_LOAD_STRIDED(s8, Y, W1, Y, x, dilation);
            EE_MAC_LOAD_STRIDED(s8, X, W2, X, x, dilation);
            EE_MAC_LOAD_STRIDED(s8, Y, W3, Y, x, to_third_row);
            EE_MAC_LOAD_STRIDED(s8, X, W4, X, x, dilation);
            EE_MAC_LOAD_STRIDED(s8, Y, W, Y, x, dilation);
            EE_LOAD(W, weights, 16);
            EE_MAC_LOAD_STRIDED(s8, X, W, X, x, to_next_position);
            EE_LOAD(W, weights, 16);
            EE_MAC_LOAD(s8, Y, W, W, weights, -48);
            EE_MAC(s8, X, W);
            record = store_record(unit, record);
        } while (record != records_end);
        weights += 4 * TINYML_LANES;
        input += TINYML_LANES;
    }
}

/* Handles any kernel size. `context` is the tap offsets. */
static void accumulate_depthwise(const tinyml_filter *filter, const int8_t *input,
                                 int32_t position_count, int8_t *record, const void *context) {
    enum { X, W };
    DECLARE_SIMD_UNIT;
    const tinyml_depthwise *layer = (const tinyml_depthwise *)filter;
    const int32_t *tap_offsets = context;
    const int8_t *group_weights = layer->weights, *weights = group_weights;
    const int32_t *taps_end = tap_offsets + filter->input.tap_count;
    int32_t dilation = layer->dilation_bytes, kernel_bytes = layer->kernel_width * dilation;
    int32_t weight_stride = layer->weight_stride_bytes;
    for (int32_t n = filter->group_count; n; n--, input += TINYML_LANES) {
        const int8_t *window = input, *records_end = record + position_count * RECORD_BYTES(false);
        do {
            const int32_t *tap_offset = tap_offsets;
            weights = group_weights;
            EE_ZERO_QACC();
            EE_LOAD_STRIDED(W, weights, weight_stride);
            do {
                const int8_t *x = window + *tap_offset, *end = x + kernel_bytes;
                do {
                    EE_LOAD_STRIDED(X, x, dilation);
                    EE_MAC_LOAD_STRIDED(s8, X, W, W, weights, weight_stride);
                } while (x != end);
            } while (++tap_offset != taps_end);
            record = store_record(unit, record);
            window += filter->input_stride_bytes;
        } while (record != records_end);
        group_weights = weights - weight_stride;
    }
}

static void run_simd_depthwise(const tinyml_depthwise *layer, int8_t *arena, int32_t row) {
    const tinyml_filter *filter = &layer->filter;
    const int32_t *tap_offsets =
        get_tap_offsets(&filter->input, row, arena + filter->scratch_offset);
    bool is_3x3 =
        filter->input.tap_count == 3 && layer->kernel_width == 3 && layer->weight_stride_bytes;
    run_simd_filter(filter, is_3x3 ? accumulate_depthwise_3x3 : accumulate_depthwise, arena,
                    tap_offsets, arena, row);
}

/* With zero points a and b, (x - a)(y - b) is xy - bx - ay plus a bias. Since -a may be 128, which
 * exceeds int8, it is applied as the two factors -1 - a and 1, and likewise -b. `context` points to
 * the byte offset from x to y. */
static void accumulate_products(const tinyml_filter *filter, const int8_t *x,
                                int32_t position_count, int8_t *record, const void *context) {
    enum { X, Y, X_FACTOR, Y_FACTOR, ONES };
    DECLARE_SIMD_UNIT;
    const int8_t *zero_points = ((const tinyml_mul *)filter)->zero_points;
    const int8_t factors[] = {(int8_t)~zero_points[1], (int8_t)~zero_points[0], 1};
    const int8_t *factor = factors;
    const int8_t *y = x + *(const int32_t *)context, *end = x + position_count * TINYML_LANES;
    EE_BROADCAST(8, X_FACTOR, factor, 1), EE_BROADCAST(8, Y_FACTOR, factor, 1);
    EE_BROADCAST(8, ONES, factor, 1);
    do {
        EE_ZERO_QACC();
        EE_LOAD(X, x, 16);
        EE_MAC_LOAD(s8, X, X_FACTOR, Y, y, 16);
        EE_MAC(s8, X, ONES), EE_MAC(s8, Y, Y_FACTOR), EE_MAC(s8, Y, ONES), EE_MAC(s8, X, Y);
        record = store_record(unit, record);
    } while (x != end);
}

static void run_simd_mul(const tinyml_mul *layer, int8_t *arena, int32_t row) {
    int32_t x_offset = get_row_offset(&layer->filter.input, row, 0);
    int32_t x_to_y = get_row_offset(&layer->second_input, row, 0) - x_offset;
    run_simd_filter(&layer->filter, accumulate_products, arena + x_offset, &x_to_y, arena, row);
}

static void run_simd_max_pool(const tinyml_pool *layer, int8_t *arena, int32_t row) {
    enum { X, Y, MAXIMUM };
    DECLARE_SIMD_UNIT;
    static const int8_t min_value = INT8_MIN;
    const int8_t *initial_value = &min_value;
    const int32_t *tap_offsets = get_tap_offsets(&layer->input, row, arena + layer->scratch_offset);
    const int32_t *taps_end = tap_offsets + layer->input.tap_count;
    int8_t *output = arena + get_row_offset(&layer->output, row, 0);
    int32_t position_bytes = layer->position_bytes;
    int32_t kernel_bytes = layer->kernel_width * position_bytes;
    int32_t stride_bytes = layer->stride * position_bytes;
    int32_t gap_bytes = stride_bytes - position_bytes;
    bool is_2x2 = layer->input.tap_count == 2 && layer->kernel_width == 2;
    for (int32_t channel = 0; channel < position_bytes; channel += TINYML_LANES) {
        const int8_t *window = arena + channel;
        int8_t *destination = output + channel;
        int8_t *destination_end = destination + layer->position_count * position_bytes;
        if (is_2x2) {
            const int8_t *top = window + tap_offsets[0], *bottom = window + tap_offsets[1];
            do {
                EE_LOAD_STRIDED(X, top, position_bytes), EE_LOAD_STRIDED(Y, bottom, position_bytes);
                EE_LOAD_STRIDED(MAXIMUM, top, gap_bytes), EE_MAX(s8, Y, Y, X);
                EE_LOAD_STRIDED(X, bottom, gap_bytes), EE_MAX(s8, Y, Y, MAXIMUM);
                EE_MAX(s8, Y, Y, X);
                EE_STORE_STRIDED(Y, destination, position_bytes);
            } while (destination != destination_end);
            continue;
        }
        do {
            const int32_t *tap_offset = tap_offsets;
            EE_BROADCAST(8, MAXIMUM, initial_value, 0);
            do {
                const int8_t *x = window + *tap_offset, *end = x + kernel_bytes;
                do {
                    EE_LOAD_STRIDED(X, x, position_bytes);
                    EE_MAX(s8, MAXIMUM, MAXIMUM, X);
                } while (x != end);
            } while (++tap_offset != taps_end);
            EE_STORE_STRIDED(MAXIMUM, destination, position_bytes);
            window += stride_bytes;
        } while (destination != destination_end);
    }
}

static NEVER_INLINE void run_simd_copy(const tinyml_copy *layer, const int8_t *source,
                                       int8_t *destination, int32_t row) {
    DECLARE_SIMD_UNIT;
    int32_t run_bytes = layer->run_bytes, source_gap = layer->source_stride_bytes - run_bytes;
    int32_t destination_gap = layer->destination_stride_bytes - run_bytes;
    destination += get_row_offset(&layer->output, row, 0);
    for (int32_t tap = 0; tap < layer->input.tap_count;
         tap++, destination += layer->tap_stride_bytes) {
        const int8_t *x = source + get_row_offset(&layer->input, row, tap);
        int8_t *y = destination;
        for (int32_t n = layer->run_count;; x += source_gap, y += destination_gap) {
            const int8_t *end = x + run_bytes;
            if (run_bytes & TINYML_LANES) EE_LOAD(0, x, 16), EE_STORE(0, y, 16);
            while (x != end) {
                EE_LOAD(0, x, 16), EE_LOAD(1, x, 16), EE_STORE(0, y, 16), EE_STORE(1, y, 16);
            }
            if (!--n) break;
        }
    }
}

static NEVER_INLINE void run_simd_fill(int8_t *destination, int8_t value, int32_t byte_count) {
    DECLARE_SIMD_UNIT;
    const int8_t *source = &value, *end = destination + byte_count;
    EE_BROADCAST(8, 0, source, 0);
    while (destination != end) EE_STORE(0, destination, 16);
}

TINYML_DEFINED const tinyml_kernels tinyml_vector = {
    .name = "vector",
    .is_simd = true,
    .conv = tinyml_run_conv_simd,
    .dot = tinyml_run_dot_simd,
    .depthwise = run_simd_depthwise,
    .mul = run_simd_mul,
    .add = tinyml_run_add_simd,
    .max_pool = run_simd_max_pool,
    .extremum = tinyml_run_extremum_simd,
    .lookup = tinyml_run_lookup_simd,
    .multiply_int8 = tinyml_multiply_int8_simd,
    .multiply_int16 = tinyml_multiply_int16_simd,
    .copy = run_simd_copy,
    .fill = run_simd_fill,
};
