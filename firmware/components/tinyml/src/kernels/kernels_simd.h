/* Code that the SIMD kernels share.
 *
 * They accumulate 16 channels at once in QACC, and store its raw contents as an accumulator record:
 * the head and the tail of each half, in one vector each. A record of wide accumulators has two
 * more vectors, which hold the spilled totals in units of 4096. */
#ifndef TINYML_KERNELS_SIMD_H
#define TINYML_KERNELS_SIMD_H

#include "row_access.h"
#include "tinyml/simd_intrinsics.h"

#define RECORD_BYTES(is_wide) ((is_wide) ? 96 : 64)

/* Also used as a factor, because it has the largest magnitude of any int16. */
static const int16_t SIGN_BIT = INT16_MIN;

/* Stores QACC at `record`, and returns the address after it. */
ALWAYS_INLINE int8_t *store_record(simd_unit *unit, int8_t *record) {
    EE_STORE_HEAD(l, record, 16);
    EE_STORE_TAIL(l, record, 16);
    EE_STORE_HEAD(h, record, 16);
    EE_STORE_TAIL(h, record, 16);
    return record;
}

/* Rarely needed: `values` are already saturated to int8, and most activations use that range. */
ALWAYS_INLINE void clamp_outputs(const tinyml_output_range *range, int8_t *values,
                                 int32_t byte_count) {
    enum { X, MIN, MAX };
    DECLARE_SIMD_UNIT;
    const int8_t *min = &range->min, *max = &range->max;
    EE_BROADCAST(8, MIN, min, 0), EE_BROADCAST(8, MAX, max, 0);
    for (const int8_t *end = values + byte_count; values != end;) {
        EE_LOAD(X, values, 0);
        EE_MAX(s8, X, X, MIN), EE_MIN(s8, X, X, MAX);
        EE_STORE(X, values, 16);
    }
}

/* Converts `records` [group_count][position_count] to `output` [position_count][group_count]. */
typedef void requantize_function(const tinyml_filter *filter, int8_t *records,
                                 int32_t position_count, int8_t *output);
TINYML_DECLARED requantize_function tinyml_requantize_double_rounding, tinyml_requantize_affine,
    tinyml_requantize_affine_two_sided, tinyml_requantize_affine_wide,
    tinyml_requantize_affine_wide_two_sided;

/* Writes `records` [group_count][position_count] for the positions whose inputs start at `input`.
 * `context` is specific to the kernel. */
typedef void accumulate_function(const tinyml_filter *filter, const int8_t *input,
                                 int32_t position_count, int8_t *records, const void *context);

/* Computes one output row of a filter, `batch_size` positions at a time. */
ALWAYS_INLINE void run_simd_filter(const tinyml_filter *filter, accumulate_function *accumulate,
                                   const int8_t *input, const void *context, int8_t *arena,
                                   int32_t row) {
    static requantize_function *const methods[] = {
        tinyml_requantize_double_rounding,       tinyml_requantize_affine,
        tinyml_requantize_affine_two_sided,      tinyml_requantize_affine_wide,
        tinyml_requantize_affine_wide_two_sided,
    };
    int8_t *output = arena + get_row_offset(&filter->output, row, 0);
    int8_t *records = arena + filter->accumulator_offset;
    for (int32_t remaining_count = filter->position_count;;) {
        int32_t count = min_int32(filter->batch_size, remaining_count);
        accumulate(filter, input, count, records, context);
        methods[filter->requantization.simd_method](filter, records, count, output);
        if (filter->requantization.needs_clamp) {
            clamp_outputs(&filter->requantization.output_range, output,
                          count * filter->group_count * TINYML_LANES);
        }
        if (!(remaining_count -= count)) return;
        input += count * filter->input_stride_bytes;
        output += count * filter->group_count * TINYML_LANES;
    }
}

TINYML_DECLARED void tinyml_run_conv_simd(const tinyml_conv *layer, int8_t *arena, int32_t row);
TINYML_DECLARED void tinyml_run_dot_simd(const tinyml_conv *layer, int8_t *arena, int32_t row);
TINYML_DECLARED tinyml_matrix_function tinyml_multiply_int8_simd, tinyml_multiply_int16_simd;
TINYML_DECLARED void tinyml_run_add_simd(const tinyml_add *layer, int8_t *arena, int32_t row);
TINYML_DECLARED void tinyml_run_extremum_simd(const tinyml_extremum *layer, int8_t *arena,
                                              int32_t row);
TINYML_DECLARED void tinyml_run_lookup_simd(const tinyml_lookup *layer, int8_t *arena, int32_t row);

#endif
