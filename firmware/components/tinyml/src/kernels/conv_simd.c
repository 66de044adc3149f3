/* SIMD convolutions. Each instruction multiplies one input by the weights of 16 channels. */
#include "kernels_simd.h"
#include "requantization.h"

enum { INPUTS, EVEN_WEIGHTS, ODD_WEIGHTS, SPILLED_0, SPILLED_1, HEAD_MASK, TAILS_MASK, TEMPORARY };
#define TOP_BITS INPUTS /* during a spill */

/* Masks for the low 12 bits of each 20-bit lane: in a head of QACC, and in its two tails. */
static const uint32_t LOW_BIT_MASKS[8] TINYML_ALIGNED = {
    0xfff00fff, 0xf00fff00, 0x0fff00ff, 0xff00fff0, 0x00fff00f, 0x00fff00f,
};

/* im2col for chunks of one vector. */
static NEVER_INLINE void interleave_vectors(const tinyml_conv *layer, int8_t *arena, int32_t row) {
    DECLARE_SIMD_UNIT;
    const tinyml_row_view input = layer->filter.input;
    int8_t *patches = arena + layer->filter.scratch_offset;
    int32_t row_bytes = layer->chunk_count * TINYML_LANES, stride = input.tap_count * TINYML_LANES;
    for (int32_t tap = 0; tap < input.tap_count; tap++) {
        const int8_t *source = arena + get_row_offset(&input, row, tap), *end = source + row_bytes;
        int8_t *destination = patches + tap * TINYML_LANES;
        do {
            EE_LOAD(INPUTS, source, 16);
            EE_STORE_STRIDED(INPUTS, destination, stride);
        } while (source != end);
    }
}

#define ZIP_FOUR_ROWS(bits) \
    (EE_ZIP(bits, 0, 2), EE_ZIP(bits, 1, 3), EE_ZIP(bits, 0, 1), EE_ZIP(bits, 2, 3))

/* im2col for chunks of 1, 2 or 4 bytes, four rows at a time. More than four rows require chunks of
 * 4 bytes. */
static NEVER_INLINE void zip_chunks(const tinyml_conv *layer, int8_t *arena, int32_t row) {
    DECLARE_SIMD_UNIT;
    const tinyml_row_view *input = &layer->filter.input;
    int32_t chunk_bytes = layer->chunk_bytes, stride = 4 * layer->interleave_count;
    int32_t last_tap = input->tap_count - 1;
    for (int32_t tap = 0; tap <= last_tap; tap += 4) {
        const int8_t *a = arena + get_row_offset(input, row, tap);
        const int8_t *end = a + layer->chunk_count * chunk_bytes;
        const int8_t *b = arena + get_row_offset(input, row, min_int32(tap + 1, last_tap));
        const int8_t *c = arena + get_row_offset(input, row, min_int32(tap + 2, last_tap));
        const int8_t *d = arena + get_row_offset(input, row, min_int32(tap + 3, last_tap));
        int8_t *destination = arena + layer->filter.scratch_offset + 4 * tap;
        do {
            EE_LOAD(0, a, 16), EE_LOAD(1, b, 16), EE_LOAD(2, c, 16), EE_LOAD(3, d, 16);
            if (chunk_bytes == 1) ZIP_FOUR_ROWS(8);
            if (chunk_bytes == 2) ZIP_FOUR_ROWS(16);
            if (chunk_bytes == 4) ZIP_FOUR_ROWS(32);
            EE_STORE_STRIDED(0, destination, stride), EE_STORE_STRIDED(1, destination, stride);
            EE_STORE_STRIDED(2, destination, stride), EE_STORE_STRIDED(3, destination, stride);
        } while (a < end);
    }
}

/* Returns the first patch of output row `row`. */
ALWAYS_INLINE const int8_t *run_simd_im2col(const tinyml_conv *layer, int8_t *arena, int32_t row) {
    if (!layer->chunk_bytes) return arena + get_row_offset(&layer->filter.input, row, 0);
    if (layer->chunk_bytes == TINYML_LANES) {
        interleave_vectors(layer, arena, row);
    } else if (layer->use_zip) {
        zip_chunks(layer, arena, row);
    } else {
        tinyml_run_im2col(layer, arena, row);
    }
    return arena + layer->filter.scratch_offset;
}

/* Moves the top 8 bits of each accumulator from QACC to SPILLED_0 and SPILLED_1, so that it cannot
 * saturate. No instruction clears those bits, so they are masked in `scratch` [48]. */
ALWAYS_INLINE void spill_accumulators(simd_unit *unit, int8_t *scratch) {
    EE_STORE_HEAD(l, scratch, 16);
    EE_STORE_HEAD(h, scratch, 16);
    EE_STORE_TAIL(l, scratch, 4);
    EE_STORE_TAIL(h, scratch, -4);
    EE_NARROW(s8, TOP_BITS, 12);
    EE_LOAD(TEMPORARY, scratch, 0);
    EE_AND(TEMPORARY, TEMPORARY, TAILS_MASK);
    EE_STORE(TEMPORARY, scratch, 0);
    EE_LOAD_TAIL(l, scratch, 4);
    EE_LOAD_TAIL(h, scratch, -20);
    EE_LOAD(TEMPORARY, scratch, 0);
    EE_AND(TEMPORARY, TEMPORARY, HEAD_MASK);
    EE_STORE(TEMPORARY, scratch, 0);
    EE_LOAD_HEAD(h, scratch, -16);
    EE_LOAD(TEMPORARY, scratch, 0);
    EE_AND(TEMPORARY, TEMPORARY, HEAD_MASK);
    EE_STORE(TEMPORARY, scratch, 0);
    EE_LOAD_HEAD(l, scratch, 0);
    EE_ZERO(TEMPORARY);
    EE_LESS(s8, TEMPORARY, TOP_BITS, TEMPORARY);
    EE_ZIP(8, TOP_BITS, TEMPORARY);
    EE_ADD(s16, SPILLED_0, SPILLED_0, TOP_BITS);
    EE_ADD(s16, SPILLED_1, SPILLED_1, TEMPORARY);
}

ALWAYS_INLINE void load_inputs(simd_unit *unit, const int8_t *source, bool is_aligned) {
    if (is_aligned) {
        EE_LOAD(INPUTS, source, 0);
    } else {
        EE_LOAD_UNALIGNED(INPUTS, source, 16);
        EE_LOAD_UNALIGNED(TEMPORARY, source, -16);
        EE_EXTRACT(INPUTS, INPUTS, TEMPORARY);
    }
}

#define MAC_ONE_INPUT(lane, r) EE_MAC_LANE_LOAD(s8, r, INPUTS, lane, r, weights)
#define MAC_FOUR_INPUTS(lane)                                                 \
    (MAC_ONE_INPUT(lane, EVEN_WEIGHTS), MAC_ONE_INPUT(lane + 1, ODD_WEIGHTS), \
     MAC_ONE_INPUT(lane + 2, EVEN_WEIGHTS), MAC_ONE_INPUT(lane + 3, ODD_WEIGHTS))
#define MAC_VECTORS(is_aligned, count) \
    EE_MAC_VECTORS(is_aligned, INPUTS, TEMPORARY, EVEN_WEIGHTS, ODD_WEIGHTS, x, weights, count)

/* Writes the records of `position_count` patches. This is a macro because the instructions need
 * `is_aligned` to be a constant at any level of optimization. */
#define DEFINE_ACCUMULATE_FUNCTION(name, is_aligned, is_wide)                                    \
    static void name(const tinyml_filter *filter, const int8_t *patches, int32_t position_count, \
                     int8_t *record, const void *context) {                                      \
        DECLARE_SIMD_UNIT;                                                                       \
        const tinyml_conv *layer = context;                                                      \
        const int8_t *group_weights = layer->weights;                                            \
        const uint8_t *group_intervals = layer->spill_intervals, *interval = group_intervals;    \
        const int16_t *initial_spills = layer->initial_spills;                                   \
        const uint32_t *masks = LOW_BIT_MASKS;                                                   \
        int32_t remainder_bytes = layer->patch_bytes & 15, count = layer->patch_bytes >> 4;      \
        int32_t gap_bytes = filter->input_stride_bytes - count * TINYML_LANES;                   \
        if (is_wide) EE_LOAD(HEAD_MASK, masks, 16), EE_LOAD(TAILS_MASK, masks, 0);               \
        for (int32_t n = filter->group_count; n; n--, group_intervals = interval) {              \
            const int8_t *x = patches;                                                           \
            const int8_t *records_end = record + position_count * RECORD_BYTES(is_wide);         \
            do {                                                                                 \
                const int8_t *weights = group_weights;                                           \
                EE_LOAD(EVEN_WEIGHTS, weights, 16), EE_LOAD(ODD_WEIGHTS, weights, 16);           \
                EE_ZERO_QACC();                                                                  \
                if (is_wide) {                                                                   \
                    EE_LOAD(SPILLED_0, initial_spills, 16);                                      \
                    EE_LOAD(SPILLED_1, initial_spills, -16);                                     \
                    for (interval = group_intervals; *interval; interval++) {                    \
                        MAC_VECTORS(is_aligned, (int32_t)*interval);                             \
                        spill_accumulators(unit, record);                                        \
                    }                                                                            \
                    count = interval[1];                                                         \
                }                                                                                \
                MAC_VECTORS(is_aligned, count);                                                  \
                if (remainder_bytes) {                                                           \
                    load_inputs(unit, x, is_aligned);                                            \
                    MAC_FOUR_INPUTS(0);                                                          \
                    if (remainder_bytes >= 8) {                                                  \
                        MAC_FOUR_INPUTS(4);                                                      \
                        if (remainder_bytes >= 12) MAC_FOUR_INPUTS(8);                           \
                    }                                                                            \
                }                                                                                \
                EE_ADVANCE(x, gap_bytes);                                                        \
                record = store_record(unit, record);                                             \
                if (is_wide) {                                                                   \
                    EE_ZIP(16, SPILLED_0, SPILLED_1); /* to the lane order of unpack_record() */ \
                    EE_STORE(SPILLED_0, record, 16), EE_STORE(SPILLED_1, record, 16);            \
                }                                                                                \
            } while (record != records_end);                                                     \
            group_weights += layer->patch_bytes * TINYML_LANES;                                  \
            if (is_wide) initial_spills += TINYML_LANES, interval += 2;                          \
        }                                                                                        \
    }
DEFINE_ACCUMULATE_FUNCTION(accumulate_aligned, 1, false)
DEFINE_ACCUMULATE_FUNCTION(accumulate_aligned_wide, 1, true)
DEFINE_ACCUMULATE_FUNCTION(accumulate_unaligned, 0, false)
DEFINE_ACCUMULATE_FUNCTION(accumulate_unaligned_wide, 0, true)

void tinyml_run_conv_simd(const tinyml_conv *layer, int8_t *arena, int32_t row) {
    static accumulate_function *const variants[] = {
        accumulate_aligned,
        accumulate_aligned_wide,
        accumulate_unaligned,
        accumulate_unaligned_wide,
    };
    const tinyml_filter *filter = &layer->filter;
    const int8_t *patch = run_simd_im2col(layer, arena, row);
    bool is_unaligned = ((uintptr_t)patch | (uintptr_t)filter->input_stride_bytes) % TINYML_LANES;
    run_simd_filter(filter, variants[2 * is_unaligned + filter->requantization.is_wide], patch,
                    layer, arena, row);
}

void tinyml_multiply_int8_simd(const int8_t *weights, const void *values, int32_t length,
                               int32_t row_count, int32_t *sums) {
    enum { X, Y, W, V };
    DECLARE_SIMD_UNIT;
    const int8_t *end = (const int8_t *)values + length;
    EE_LOAD(W, weights, 16);
    for (const int32_t *sums_end = sums + row_count; sums != sums_end; sums++) {
        const int8_t *x = values;
        EE_ZERO_ACCX();
        if (length & TINYML_LANES) EE_LOAD(X, x, 16), EE_DOT_LOAD(s8, X, W, W, weights, 16);
        while (x != end) {
            EE_LOAD(X, x, 16), EE_LOAD(V, weights, 16);
            EE_DOT_LOAD(s8, X, W, Y, x, 16), EE_DOT_LOAD(s8, Y, V, W, weights, 16);
        }
        EE_READ_ACCX(*sums);
    }
}

/* A zip with zeros widens the weights to 256 times their values. */
void tinyml_multiply_int16_simd(const int8_t *weights, const void *values, int32_t length,
                                int32_t row_count, int32_t *sums) {
    enum { X, Y, LOW, HIGH };
    DECLARE_SIMD_UNIT;
    const int16_t *end = (const int16_t *)values + length;
    EE_LOAD(HIGH, weights, 16);
    for (const int32_t *sums_end = sums + row_count; sums != sums_end; sums++) {
        const int16_t *x = values;
        EE_ZERO_ACCX();
        do {
            EE_LOAD(X, x, 16), EE_ZERO(LOW), EE_ZIP(8, LOW, HIGH);
            EE_DOT_LOAD(s16, X, LOW, Y, x, 16), EE_DOT_LOAD(s16, Y, HIGH, HIGH, weights, 16);
        } while (x != end);
        EE_SHIFT_ACCX(*sums, 8);
    }
}

/* With few output channels most lanes would be idle, so each output is one dot product in ACCX. */
void tinyml_run_dot_simd(const tinyml_conv *layer, int8_t *arena, int32_t row) {
    const tinyml_filter *filter = &layer->filter;
    int32_t sums[TINYML_LANES];
    tinyml_multiply_int8_simd(layer->weights, run_simd_im2col(layer, arena, row),
                              layer->patch_bytes, filter->channel_count, sums);
    requantize_channels(&filter->requantization, 0, filter->channel_count, sums,
                        arena + get_row_offset(&filter->output, row, 0));
}
