/* The compact SIMD method of converting accumulator records to int8: TFLite's own arithmetic and
 * constants, on 16-bit digits.
 *
 * A group applies the smallest of its lanes' shifts, and each lane applies the remainder by
 * multiplying with a power of two. A group whose shifts differ too much uses the portable code. */
#include "accumulator_unpacking.h"
#include "requantization.h"

/* Adds the eight spilled totals in B to two vectors of 32-bit accumulators. */
#define ADD_SPILLS(first, second)                                        \
    (EE_ZERO(A), EE_ZIP(16, A, B), EE_SHIFT_32(A, A), EE_SHIFT_32(B, B), \
     EE_ADD(s32, first, first, A), EE_ADD(s32, second, second, B))

/* Leaves a record's accumulators as int32 in LOW_0, HIGH_0, LOW_1 and HIGH_1, in that order.
 * Returns the next record. */
ALWAYS_INLINE int8_t *widen_record(simd_unit *unit, int8_t *record, bool is_wide) {
    const int16_t *spills = (const void *)(record + (is_wide ? RECORD_BYTES(false) : 0));
    record = unpack_record(unit, record, &spills);
    EE_UNZIP(16, LOW_0, LOW_1), EE_UNZIP(16, HIGH_0, HIGH_1);
    EE_ZIP(16, LOW_0, HIGH_0), EE_ZIP(16, LOW_1, HIGH_1);
    EE_SET_SHIFT(12);
    EE_SHIFT_32(LOW_0, LOW_0), EE_SHIFT_32(HIGH_0, HIGH_0);
    EE_SHIFT_32(LOW_1, LOW_1), EE_SHIFT_32(HIGH_1, HIGH_1);
    if (is_wide) {
        EE_UNZIP(16, A, B), EE_STORE(A, record, 0);
        EE_SET_SHIFT(4);
        ADD_SPILLS(LOW_1, HIGH_1), EE_LOAD(B, record, 32), ADD_SPILLS(LOW_0, HIGH_0);
    }
    return record;
}

/* Makes the halfwords of 32-bit values signed digits: a negative low digit carries into `high`. */
#define MAKE_DIGITS_SIGNED(low, high) \
    (EE_ZERO(FACTOR), EE_LESS(s16, FACTOR, low, FACTOR), EE_SUBTRACT(s16, high, high, FACTOR))

/* Leaves in `low` multiply_q31(sum + bias, multiplier), minus 1 if negative, and shifted right. The
 * rounding term and that 1 together are plus or minus 2^14, added to the middle digits. */
#define MULTIPLY_Q31(low, high)                                                                   \
    (EE_ADD_LOAD(s32, low, low, A, A, bias), EE_ADD_LOAD(s32, high, high, A, A, multiplier),      \
     EE_LOAD(B, multiplier, 16), EE_UNZIP(16, A, B), MAKE_DIGITS_SIGNED(A, B),                    \
     EE_UNZIP(16, low, high), EE_BROADCAST(16, SIGN, constant, 2), EE_AND(SIGN, SIGN, high),      \
     EE_BROADCAST(16, FACTOR, constant, 2), EE_OR(SIGN, SIGN, FACTOR),                            \
     MAKE_DIGITS_SIGNED(low, high), EE_MULTIPLY(s16, FACTOR, low, A),                             \
     EE_ADD(s16, SIGN, SIGN, FACTOR), EE_SET_QACC(s16, SIGN), EE_MAC(s16, low, B),                \
     EE_MAC(s16, high, A), EE_NARROW(s16, low, 15), EE_MAC(s16, high, B), EE_MAC(s16, high, B),   \
     EE_NARROW(s16, low, shift))

static NEVER_INLINE void requantize_group_portable(const tinyml_filter *filter,
                                                   int32_t first_channel, const int32_t *sums,
                                                   int8_t *output) {
    int32_t count = min_int32(filter->channel_count - first_channel, TINYML_LANES);
    requantize_channels(&filter->requantization, first_channel, count, sums, output);
}

void tinyml_requantize_double_rounding(const tinyml_filter *filter, int8_t *record,
                                       int32_t position_count, int8_t *output) {
    DECLARE_SIMD_UNIT;
    const tinyml_requantization *params = &filter->requantization;
    const int16_t constants[] = {SIGN_BIT, 1 << 14, SIGN_BIT, 1 << 14,
                                 (int16_t)(256 * params->output_range.zero_point + 128)};
    int32_t position_bytes = filter->group_count * TINYML_LANES;
    for (int32_t channel = 0; channel != position_bytes; channel += TINYML_LANES) {
        int8_t *destination = output + channel;
        int8_t *end = destination + position_count * position_bytes;
        int shift = params->simd_shifts[(uint32_t)channel / TINYML_LANES];
        do {
            prepare_unpacking(unit);
            record = widen_record(unit, record, params->is_wide);
            if (shift < 0) {
                int8_t *sums = record - 16;
                EE_STORE(HIGH_1, sums, -16), EE_STORE(LOW_1, sums, -16);
                EE_STORE(HIGH_0, sums, -16), EE_STORE(LOW_0, sums, 0);
                requantize_group_portable(filter, channel, (const void *)sums, destination);
                destination += position_bytes;
                continue;
            }
            const int32_t *bias = params->bias + channel;
            const int32_t *multiplier = params->multiplier + channel;
            const int16_t *constant = constants;
            const uint8_t *lane_factors = params->lane_factors + channel;
            EE_SET_SHIFT(16);
            EE_LOAD(A, bias, 16), MULTIPLY_Q31(LOW_0, HIGH_0);
            EE_LOAD(A, bias, 16), MULTIPLY_Q31(LOW_1, HIGH_1);
            EE_LOAD(A, lane_factors, 0), EE_ZERO(B), EE_ZIP(8, A, B);
            EE_BROADCAST(16, FACTOR, constant, 0); /* the result is 256 times the output */
            EE_SET_QACC(s16, FACTOR), EE_MAC(s16, LOW_0, A), EE_NARROW(s16, LOW_0, 0);
            EE_SET_QACC(s16, FACTOR), EE_MAC(s16, LOW_1, B), EE_NARROW(s16, LOW_1, 0);
            EE_UNZIP(8, LOW_0, LOW_1);
            EE_STORE_STRIDED(LOW_1, destination, position_bytes);
        } while (destination != end);
    }
}
