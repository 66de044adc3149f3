/* Runs a compiled model on one column of features at a time.
 *
 * A non-streaming model takes its whole input as one column: its window length and stride are 1. */
#ifndef TINYML_STREAM_H
#define TINYML_STREAM_H

#include "tinyml/kernels.h"

/* A checksum of the public headers. Code that was generated for other headers fails to compile. */
#define TINYML_RUNTIME 0x54411322

/* The location of a layer's most recent rows in the arena, for the golden checksums. */
typedef struct {
    const char *name;
    int32_t offset, slot_count, slot_bytes;
    int32_t position_count, position_bytes, channel_count;
} tinyml_tensor;

typedef struct {
    /* Runs the layers that are scheduled at `tick`, which counts columns. */
    void (*run)(const tinyml_kernels *kernels, int8_t *arena, const int8_t *column, int8_t *output,
                int32_t tick);
    const tinyml_tensor *tensors; /* [tensor_count]; empty if layers reuse each other's memory */
    int32_t tensor_count;
    uint32_t feature_count, output_count; /* values in a column, and in an output */
    int32_t window_length;                /* columns that an output depends on */
    int32_t stride;                       /* columns between outputs */
    int32_t cycle_length;    /* columns after which every tensor is back in its first slot */
    int8_t input_zero_point; /* represents silence or no movement */
} tinyml_model;

typedef struct {
    const tinyml_model *model;
    const tinyml_kernels *kernels;
    int8_t *arena;           /* aligned to TINYML_LANES */
    int8_t *column, *output; /* [feature_count], [output_count] */
    int32_t tick;
} tinyml_stream;

/* Resets the stream as if every earlier column had held `input_zero_point`, and leaves
 * `stream->column` filled with that value. */
TINYML_DECLARED void tinyml_stream_start(tinyml_stream *stream);

/* Processes `column` [feature_count]. Every `stride` columns, returns the model's output
 * [output_count] for the window that ends at this column. Otherwise returns NULL. */
TINYML_DECLARED const int8_t *tinyml_stream_push_column(tinyml_stream *stream,
                                                        const int8_t *column);

#endif
