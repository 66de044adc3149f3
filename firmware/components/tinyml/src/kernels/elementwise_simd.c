/* SIMD elementwise addition, extrema, and tables that equal an affine function.
 *
 * TFLite's addition rounds five times, but there are only 65,536 input pairs. The compiler fits an
 * affine function of x and y to their outputs, tests it on every pair, and lists a correction for
 * each of the few that differ: x, y, and the amount to add. */
#include "kernels_simd.h"

/* Evaluates the affine function on eight lanes, into x. Its three coefficients are stored as their
 * low digits and then their high digits. The last two loads rewind `terms`. */
#define ADD_EIGHT_LANES(x, y)                             \
    (EE_ZERO_QACC(),                                      \
     EE_MAC_LOAD(s16, x, DIGIT, DIGIT, terms, 16),        \
     EE_MAC_LOAD(s16, y, DIGIT, DIGIT, terms, 16),        \
     EE_MAC_LOAD(s16, CONSTANT, DIGIT, DIGIT, terms, 16), \
     EE_NARROW(s16, UNUSED, 16),                          \
     EE_MAC_LOAD(s16, x, DIGIT, DIGIT, terms, 16),        \
     EE_MAC_LOAD(s16, y, DIGIT, DIGIT, terms, -80),       \
     EE_MAC_LOAD(s16, CONSTANT, DIGIT, DIGIT, terms, 16), \
     EE_NARROW(s16, x, shift))

/* Adds correction[2] to each output whose inputs equal correction[0] and correction[1]. */
static void apply_correction(const int8_t *correction, const int8_t *x, const int8_t *y,
                             int8_t *output, int32_t byte_count) {
    enum { X, Y, MATCH_X, MATCH_Y, DELTA };
    DECLARE_SIMD_UNIT;
    EE_BROADCAST(8, MATCH_X, correction, 1), EE_BROADCAST(8, MATCH_Y, correction, 1);
    EE_BROADCAST(8, DELTA, correction, 1);
    for (const int8_t *end = x + byte_count; x != end;) {
        EE_LOAD(X, x, 16), EE_LOAD(Y, y, 16);
        EE_EQUAL(s8, X, X, MATCH_X), EE_EQUAL(s8, Y, Y, MATCH_Y);
        EE_AND(X, X, Y), EE_AND(X, X, DELTA);
        EE_LOAD(Y, output, 0);
        EE_ADD(s8, Y, Y, X);
        EE_STORE(Y, output, 16);
    }
}

void tinyml_run_add_simd(const tinyml_add *layer, int8_t *arena, int32_t row) {
    enum { X_0, X_1, Y_0, Y_1, DIGIT, CONSTANT, UNUSED };
    DECLARE_SIMD_UNIT;
    const int8_t *input = arena + get_row_offset(&layer->input, row, 0), *x = input;
    const int8_t *second_input = arena + get_row_offset(&layer->second_input, row, 0);
    const int8_t *y = second_input;
    const int16_t *terms = layer->affine_terms, *sign_bit = &SIGN_BIT;
    int8_t *output = arena + get_row_offset(&layer->output, row, 0);
    int8_t *destination = output, *end = output + layer->row_bytes;
    int shift = layer->affine_shift;
    EE_BROADCAST(16, CONSTANT, sign_bit, 0);
    EE_LOAD(DIGIT, terms, 16);
    do { /* Inputs and outputs occupy the high byte of each 16-bit lane. */
        EE_ZERO(X_0), EE_LOAD(X_1, x, 16), EE_ZIP(8, X_0, X_1);
        EE_ZERO(Y_0), EE_LOAD(Y_1, y, 16), EE_ZIP(8, Y_0, Y_1);
        ADD_EIGHT_LANES(X_0, Y_0), ADD_EIGHT_LANES(X_1, Y_1);
        EE_UNZIP(8, X_0, X_1);
        EE_STORE(X_1, destination, 16);
    } while (destination != end);
    for (int i = 0; i < layer->correction_count; i++) {
        apply_correction(layer->corrections + 3 * i, input, second_input, output, layer->row_bytes);
    }
    if (layer->output_range.max - layer->output_range.min < 255) {
        clamp_outputs(&layer->output_range, output, layer->row_bytes);
    }
}

void tinyml_run_extremum_simd(const tinyml_extremum *layer, int8_t *arena, int32_t row) {
    enum { X, Y };
    DECLARE_SIMD_UNIT;
    const int8_t *x = arena + get_row_offset(&layer->input, row, 0), *end = x + layer->row_bytes;
    const int8_t *y = arena + get_row_offset(&layer->second_input, row, 0);
    int8_t *output = arena + get_row_offset(&layer->output, row, 0);
    bool is_minimum = layer->is_minimum;
    do {
        EE_LOAD(X, x, 16), EE_LOAD(Y, y, 16);
        is_minimum ? EE_MIN(s8, X, X, Y) : EE_MAX(s8, X, X, Y);
        EE_STORE(X, output, 16);
    } while (x != end);
}

/* Adds a digit of the slope times X, and a digit of the offset times -128. */
#define ADD_DIGITS(step)                          \
    (EE_MAC_LOAD(s8, X, SLOPE, SLOPE, terms, 16), \
     EE_MAC_LOAD(s8, CONSTANT, OFFSET, OFFSET, terms, step))

/* The terms are three digits in base 128, from the lowest up, of a slope and an offset in turn. The
 * table is monotonic, so its ends are the limits of the output. */
void tinyml_run_lookup_simd(const tinyml_lookup *layer, int8_t *arena, int32_t row) {
    enum { X, SLOPE, OFFSET, CONSTANT, LOW, HIGH, UNUSED };
    DECLARE_SIMD_UNIT;
    static const int8_t factor_value = INT8_MIN;
    const int8_t *x = arena + get_row_offset(&layer->input, row, 0);
    const int8_t *end = x + layer->position_count * layer->position_bytes;
    const int8_t *terms = layer->affine_terms, *factor = &factor_value;
    const int8_t *min = layer->table + 128, *max = layer->table + 127;
    int8_t *output = arena + get_row_offset(&layer->output, row, 0);
    int shift = layer->affine_shift;
    EE_BROADCAST(8, CONSTANT, factor, 0);
    EE_BROADCAST(8, LOW, min, 0), EE_BROADCAST(8, HIGH, max, 0);
    EE_LOAD(SLOPE, terms, 16), EE_LOAD(OFFSET, terms, 16);
    do {
        EE_LOAD(X, x, 16);
        EE_ZERO_QACC();
        ADD_DIGITS(16), EE_NARROW(s8, UNUSED, 7);
        ADD_DIGITS(-80), EE_NARROW(s8, UNUSED, 7);
        ADD_DIGITS(16), EE_NARROW(s8, X, shift);
        EE_MAX(s8, X, X, LOW), EE_MIN(s8, X, X, HIGH);
        EE_STORE(X, output, 16);
    } while (x != end);
}
