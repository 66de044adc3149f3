/* The fast SIMD method of converting accumulator records to int8.
 *
 * However TFLite rounds, the output is a step function of the accumulator with at most 255 steps.
 * The compiler finds a slope and an offset that reproduce every step exactly. TFLite rounds
 * negative values in the other direction, so an output that can be negative is two-sided: it uses a
 * slightly lower offset below zero.
 *
 * The lanes of a group share one shift. Lanes that need another shift get -128, and are computed in
 * further passes. A pass computes 256 times the output, so that int16 saturates where int8 does. */
#include "accumulator_unpacking.h"

#define HAS_NEXT_PASS 64 /* a flag in a pass's shift, of which the hardware reads only 6 bits */

/* A pass's terms are a mask for LOW; if wide, a vector of 256; and then for each half of the lanes:
 * the slope's high digit, which is in B below, and its low digit; the offset's low digit; if
 * two-sided, the boundary and the difference between the offsets; and the offset's high digit. */
#define TERM_COUNT(is_wide, is_two_sided) (9 + (is_wide) + 4 * (is_two_sided))

/* Evaluates the affine function on eight lanes, into `high`. */
#define APPLY_AFFINE(high, low, is_two_sided, last_step)                            \
    do {                                                                            \
        EE_ZERO_QACC();                                                             \
        EE_MAC_LOAD(u16, low, B, A, terms, 16);                                     \
        EE_MAC_LOAD(s16, high, A, A, terms, 16);                                    \
        EE_MAC_LOAD(s16, SIGN, A, A, terms, 16);                                    \
        EE_NARROW(s16, low, 16);                                                    \
        if (is_two_sided) {                                                         \
            EE_LESS(s16, low, high, A);                                             \
            EE_MAC_LOAD(s16, high, B, A, terms, 16);                                \
            EE_MAC_LOAD(s16, low, A, A, terms, 16);                                 \
            EE_MAC_LOAD(s16, SIGN, A, B, terms, last_step);                         \
        } else {                                                                    \
            EE_MAC(s16, SIGN, A);                                                   \
            EE_MAC_LOAD(s16, high, B, B, terms, last_step);                         \
        }                                                                           \
        EE_NARROW(s16, high, shift);                                                \
    } while (0)

/* Adds the spilled totals in A to `high`. This saturates only where the output does too. */
#define RESTORE_SPILLS(high, next, pointer) \
    (EE_SET_QACC(s16, high), EE_MAC_LOAD(s16, A, B, next, pointer, 16), EE_NARROW(s16, high, 0))

/* Runs one pass over every position. The last load for each position rewinds `terms`. */
#define RUN_AFFINE_PASS(is_wide, is_two_sided, is_later_pass)                               \
    do {                                                                                    \
        record = unpack_record(unit, record, &terms);                                       \
        EE_AND(LOW_0, LOW_0, A), EE_AND(LOW_1, LOW_1, A);                                   \
        if (is_wide) {                                                                      \
            EE_LOAD(A, record, 16);                                                         \
            RESTORE_SPILLS(HIGH_0, A, record), RESTORE_SPILLS(HIGH_1, B, terms);            \
        }                                                                                   \
        APPLY_AFFINE(HIGH_0, LOW_0, is_two_sided, 16);                                      \
        APPLY_AFFINE(HIGH_1, LOW_1, is_two_sided, -16 * TERM_COUNT(is_wide, is_two_sided)); \
        EE_UNZIP(16, HIGH_0, HIGH_1), EE_UNZIP(8, HIGH_0, HIGH_1);                          \
        if (is_later_pass) EE_LOAD(A, destination, 0), EE_MAX(s8, HIGH_1, HIGH_1, A);       \
        EE_STORE_STRIDED(HIGH_1, destination, position_bytes);                              \
    } while (record != records_end)

/* This is a macro because the instructions' pointer increments must be constants. */
#define DEFINE_REQUANTIZE_FUNCTION(name, is_wide, is_two_sided)                                    \
    void name(const tinyml_filter *filter, int8_t *record, int32_t position_count,                 \
              int8_t *output) {                                                                    \
        DECLARE_SIMD_UNIT;                                                                         \
        const int16_t *terms = filter->requantization.affine_terms;                                \
        const int8_t *shifts = filter->requantization.simd_shifts;                                 \
        int32_t position_bytes = filter->group_count * TINYML_LANES;                               \
        int32_t group_bytes = position_count * RECORD_BYTES(is_wide);                              \
        prepare_unpacking(unit);                                                                   \
        for (const int8_t *end = output + position_bytes; output != end; output += TINYML_LANES) { \
            int8_t *records_end = record + group_bytes, *destination = output;                     \
            int shift = (uint8_t)*shifts++;                                                        \
            RUN_AFFINE_PASS(is_wide, is_two_sided, false);                                         \
            terms += 8 * TERM_COUNT(is_wide, is_two_sided);                                        \
            for (; shift & HAS_NEXT_PASS; terms += 8 * TERM_COUNT(is_wide, is_two_sided)) {        \
                shift = *shifts++, record = records_end - group_bytes, destination = output;       \
                RUN_AFFINE_PASS(is_wide, is_two_sided, true);                                      \
            }                                                                                      \
        }                                                                                          \
    }

DEFINE_REQUANTIZE_FUNCTION(tinyml_requantize_affine, false, false)
DEFINE_REQUANTIZE_FUNCTION(tinyml_requantize_affine_two_sided, false, true)
DEFINE_REQUANTIZE_FUNCTION(tinyml_requantize_affine_wide, true, false)
DEFINE_REQUANTIZE_FUNCTION(tinyml_requantize_affine_wide_two_sided, true, true)
