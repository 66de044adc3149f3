/* int8 kernels. A call computes one row of a layer's output, equal to that row of TFLite Micro's
 * reference kernel. pipeline/compiler/ computes every constant in these structs.
 *
 * A tensor is [rows][positions][channels]. It is stored in an arena that is aligned to
 * TINYML_LANES, and its channels are padded to whole groups of TINYML_LANES. A filter's horizontal
 * padding is stored in margins beside each row. Kernels may read, but never use,
 * TINYML_OVERREAD_BYTES past the arena's last tensor, and two vectors past their constants. */
#ifndef TINYML_KERNELS_H
#define TINYML_KERNELS_H

#include <stdbool.h>
#include <stdint.h>

#include "tinyml/placement.h"

#define TINYML_OVERREAD_BYTES 32

/* Linkage. A standalone model defines both as static for its private copy of the kernels. */
#ifndef TINYML_DECLARED
#define TINYML_DECLARED extern
#define TINYML_DEFINED
#endif

/* The rows of a tensor that output row r accesses: first_row + r * stride + tap * dilation, for
 * each tap below `tap_count`. Row i is stored in slot i % slot_count. A row outside the tensor's
 * `row_count` is padding, which is stored in the slot after the last. */
typedef struct {
    int32_t offset, slot_bytes; /* the first byte to access in slot 0, and the slots' stride */
    uint32_t slot_count, row_count;
    int32_t first_row, stride, tap_count, dilation;
} tinyml_row_view;

/* The real number multiplier * 2^(shift - 31). */
typedef struct {
    int32_t multiplier, shift;
} tinyml_scale;

typedef struct {
    int8_t zero_point, min, max;
} tinyml_output_range;

/* Converts accumulators to int8. The first four members define the result. The others restate it
 * for one of two SIMD methods: requantization_simd.c or affine_requantization_simd.c. */
typedef struct {
    const int32_t *bias;       /* [channels], minus the input's zero point times the weights */
    const int32_t *multiplier; /* [channels] */
    const int8_t *shift;       /* [channels] */
    tinyml_output_range output_range;
    bool is_wide;                /* whether accumulators may exceed 20 bits */
    bool needs_clamp;            /* whether `output_range` is narrower than int8 */
    uint8_t simd_method;         /* 0, or if affine 1 + 2 * is_wide + whether it is two-sided */
    const int8_t *simd_shifts;   /* [passes] if affine; else [groups], where -1 selects plain C */
    const int16_t *affine_terms; /* [passes][terms][8] */
    const uint8_t *lane_factors; /* [channels], powers of two; only for method 0 */
} tinyml_requantization;

/* The members that all multiply-accumulate layers share. */
typedef struct {
    tinyml_row_view input, output;
    int32_t position_count, channel_count; /* of the output */
    int32_t group_count;                   /* channel_count / TINYML_LANES, rounded up */
    int32_t input_stride_bytes;            /* between the inputs of adjacent output positions */
    int32_t scratch_offset;                /* in the arena; used only during a call */
    int32_t accumulator_offset;            /* likewise, for `batch_size` positions' accumulators */
    int32_t batch_size;
    tinyml_requantization requantization;
} tinyml_filter;

/* A convolution or dense layer. An im2col step first interleaves the input rows, one chunk from
 * each in turn, so that the inputs of one output position are contiguous bytes: its patch. */
typedef struct {
    tinyml_filter filter;
    const int8_t *weights;    /* [groups][patch_bytes][16], or for `dot` [channels][patch_bytes] */
    int32_t patch_bytes;      /* a multiple of 4, or for `dot` of 16 */
    int32_t chunk_bytes;      /* 1, 2, 4, 8 or 16; 0 skips im2col */
    int32_t chunk_count;      /* per input row */
    int32_t interleave_count; /* chunks per round: one for each tap, plus any unused ones */
    bool use_zip;             /* whether SIMD zips can interleave the rows, four at a time */
    /* These two are for wide accumulators, whose top bits are spilled to keep them in 20 bits. */
    const uint8_t *spill_intervals; /* per group: the vectors before each spill, 0, and the rest */
    const int16_t *initial_spills;  /* [channels]: the initial value of the spilled total */
} tinyml_conv;

typedef struct {
    tinyml_filter filter;
    const int8_t *weights;       /* [groups][taps][kernel_width][16], or one vector for all */
    int32_t weight_stride_bytes; /* 16, or 0 for one vector */
    int32_t kernel_width;        /* in positions */
    int32_t dilation_bytes;      /* between the input positions under the kernel */
} tinyml_depthwise;

typedef struct {
    tinyml_filter filter; /* each vector counts as one position */
    tinyml_row_view second_input;
    int8_t zero_points[2];
} tinyml_mul;

typedef struct {
    tinyml_row_view input, second_input, output;
    int32_t row_bytes;      /* a multiple of TINYML_LANES */
    tinyml_scale scales[3]; /* of each input, then of the sum */
    int8_t zero_points[2];
    tinyml_output_range output_range;
    int8_t affine_shift; /* elementwise_simd.c describes these four */
    int8_t correction_count;
    const int16_t *affine_terms; /* [6][8] */
    const int8_t *corrections;   /* [correction_count][3] */
} tinyml_add;

typedef struct {
    tinyml_row_view input, output;
    int32_t position_count, position_bytes; /* of the output */
    int32_t kernel_width, stride;           /* in input positions */
    int32_t scratch_offset;
    int32_t left_padding, input_width; /* in positions; an average excludes the padding */
} tinyml_pool;

/* Copies `run_count` runs of `run_bytes` from each tap. The source and the destination may be
 * unaligned, and may be outside the arena. A single run may overlap a source that is after it. */
typedef struct {
    tinyml_row_view input, output;
    int32_t run_count, run_bytes;
    int32_t source_stride_bytes, destination_stride_bytes; /* between runs */
    int32_t tap_stride_bytes;                              /* in the destination, between taps */
} tinyml_copy;

/* The elementwise maximum or minimum. */
typedef struct {
    tinyml_row_view input, second_input, output;
    int32_t row_bytes; /* a multiple of TINYML_LANES */
    bool is_minimum;
} tinyml_extremum;

/* A table lookup of each value, or a softmax over each position's channels. */
typedef struct {
    tinyml_row_view input, output;
    int32_t position_count, channel_count, position_bytes;
    const int32_t *exponentials; /* [256], Q31, indexed by the maximum input minus the input */
    const int8_t *table;         /* [256], indexed by the input as a uint8 */
    const int8_t *affine_terms;  /* [6][16], if they equal the table; see elementwise_simd.c */
    int8_t affine_shift;
} tinyml_lookup;

/* Writes the dot product of each row of `weights` [row_count][length] with `values` [length].
 * Both are aligned, and `length` is a multiple of TINYML_LANES. */
typedef void tinyml_matrix_function(const int8_t *weights, const void *values, int32_t length,
                                    int32_t row_count, int32_t *sums);

/* The kernels that have more than one implementation. `row` is the output row to compute. */
typedef struct {
    const char *name;
    bool is_simd; /* also selects the front end's implementation */
    void (*conv)(const tinyml_conv *layer, int8_t *arena, int32_t row);
    /* A convolution with one position and at most TINYML_LANES channels. */
    void (*dot)(const tinyml_conv *layer, int8_t *arena, int32_t row);
    void (*depthwise)(const tinyml_depthwise *layer, int8_t *arena, int32_t row);
    void (*mul)(const tinyml_mul *layer, int8_t *arena, int32_t row);
    void (*add)(const tinyml_add *layer, int8_t *arena, int32_t row);
    void (*max_pool)(const tinyml_pool *layer, int8_t *arena, int32_t row);
    void (*extremum)(const tinyml_extremum *layer, int8_t *arena, int32_t row);
    void (*lookup)(const tinyml_lookup *layer, int8_t *arena, int32_t row); /* needs affine_terms */
    tinyml_matrix_function *multiply_int8, *multiply_int16; /* by the type of `values` */
    /* These two require whole, aligned vectors. */
    void (*copy)(const tinyml_copy *layer, const int8_t *source, int8_t *destination, int32_t row);
    void (*fill)(int8_t *destination, int8_t value, int32_t byte_count);
} tinyml_kernels;

TINYML_DECLARED const tinyml_kernels tinyml_portable;
TINYML_DECLARED const tinyml_kernels tinyml_vector; /* ESP32-S3 SIMD; emulated on other chips */

/* The kernels in plain C that every build has. */
TINYML_DECLARED void tinyml_run_copy(const tinyml_copy *layer, const int8_t *source,
                                     int8_t *destination, int32_t row);
TINYML_DECLARED tinyml_matrix_function tinyml_multiply_int8, tinyml_multiply_int16;
TINYML_DECLARED void tinyml_run_extremum(const tinyml_extremum *layer, int8_t *arena, int32_t row);
TINYML_DECLARED void tinyml_run_lookup(const tinyml_lookup *layer, int8_t *arena, int32_t row);
TINYML_DECLARED void tinyml_run_softmax(const tinyml_lookup *layer, int8_t *arena, int32_t row);
TINYML_DECLARED void tinyml_run_average_pool(const tinyml_pool *layer, int8_t *arena, int32_t row);

#endif
