/* Locates a layer's input and output rows in the arena. */
#ifndef TINYML_ROW_ACCESS_H
#define TINYML_ROW_ACCESS_H

#include <string.h>

#include "tinyml/kernels.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
/* Gives a function its own register allocation, so that its cost does not depend on its caller. */
#ifdef __clang__
#define NEVER_INLINE __attribute__((noinline))
#else
#define NEVER_INLINE __attribute__((noinline, noclone))
#endif

ALWAYS_INLINE int32_t min_int32(int32_t a, int32_t b) { return a < b ? a : b; }

/* Returns the byte offset of the tensor row that output row `row` accesses for `tap`. */
ALWAYS_INLINE int32_t get_row_offset(const tinyml_row_view *view, int32_t row, int32_t tap) {
    uint32_t index = (uint32_t)(view->first_row + row * view->stride + tap * view->dilation);
    uint32_t slot = index < view->row_count ? index % view->slot_count : view->slot_count;
    return view->offset + (int32_t)slot * view->slot_bytes;
}

/* Writes every tap's row offset to `scratch`, as int32 [tap_count], and returns that array. */
ALWAYS_INLINE const int32_t *get_tap_offsets(const tinyml_row_view *input, int32_t row,
                                             void *scratch) {
    const tinyml_row_view view = *input; /* a copy that no store can alias */
    int32_t *offsets = scratch;
    for (int32_t tap = 0; tap < view.tap_count; tap++) {
        offsets[tap] = get_row_offset(&view, row, tap);
    }
    return offsets;
}

/* Interleaves the input rows of output row `row` in scratch, and returns the first patch. */
TINYML_DECLARED const int8_t *tinyml_run_im2col(const tinyml_conv *layer, int8_t *arena,
                                                int32_t row);

#endif
