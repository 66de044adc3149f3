/* SIMD multiplication by twiddle factors, which rotates groups clockwise. The results' low digits
 * are 0 to 2^13. */
#ifndef TINYML_FFT_ROTATION_H
#define TINYML_FFT_ROTATION_H

#include "fft_simd.h"

enum { RE_LOW, IM_LOW, RE_HIGH, IM_HIGH, COS, SIN, LOW, HIGH, ZERO = SIN }; /* registers */

/* On entry QACC holds the low-by-low products of x cos + y sin. Adds the low-by-high products, and
 * also leaves the total in LOW. It fits, since the low digits of x and y contribute at most 2^14.5
 * and the high digits 2^13. COS and SIN are reloaded with their high digits. `*twiddle` advances to
 * the next group if `is_last_use`, and otherwise rewinds. */
ALWAYS_INLINE void add_cross_terms(simd_unit *unit, int x_low, int x_high, int y_low, int y_high,
                                   const int16_t **twiddle, bool is_last_use) {
    EE_NARROW(s16, LOW, DIGIT_BITS);
    EE_MAC_LOAD(s16, x_high, COS, COS, *twiddle, 16);
    EE_MAC_LOAD(s16, y_high, SIN, SIN, *twiddle, is_last_use ? 16 : -48);
    EE_MAC(s16, x_low, COS);
    EE_MAC(s16, y_low, SIN);
    EE_NARROW(s16, LOW, DIGIT_BITS);
}

/* Rotates the groups from `input` to `end`, all by twiddles[0] if `is_shared`, or else group i by
 * twiddles[i]. Results are divided by 2^shift, where `shift` is 0 or STAGE_SHIFT, and are written
 * `output_stride` groups apart.
 *
 * Narrowing to the high digit destroys the accumulator, so the low digit is accumulated again from
 * LOW. Loads are fused with earlier products, so `input` and `twiddles` are both read half a group
 * past their end. */
ALWAYS_INLINE void rotate_groups(simd_unit *unit, const tinyml_twiddles *twiddles, bool is_shared,
                                 const complex_group *input, const complex_group *end,
                                 complex_group *output, int output_stride, int shift) {
    /* For each shift: the negated weight of the result's high digit, and zero. */
    static const int16_vector constants[][2] TINYML_ALIGNED = {
        {REPEAT_LANES(-DIGIT_ONE), {0}}, {REPEAT_LANES(-(DIGIT_ONE << STAGE_SHIFT)), {0}}};
    const int16_t *twiddle = twiddles->cos_low, *constant = constants[shift != 0][0];
    const int16_t *source = input->re_low, *source_end = end->re_high;
    int16_t *low = output->re_low, *high = output->re_high;
    EE_LOAD(RE_LOW, source, 16);
    EE_LOAD(IM_LOW, source, 16);
    EE_LOAD(COS, twiddle, 16);
    EE_LOAD(SIN, twiddle, 16);
    do {
        EE_ZERO_QACC(); /* re cos + im sin */
        EE_MAC_LOAD(s16, RE_LOW, COS, RE_HIGH, source, 16);
        EE_MAC_LOAD(s16, IM_LOW, SIN, IM_HIGH, source, 16);
        add_cross_terms(unit, RE_LOW, RE_HIGH, IM_LOW, IM_HIGH, &twiddle, false);
        EE_MAC(s16, RE_HIGH, COS);
        EE_MAC(s16, IM_HIGH, SIN);
        EE_NARROW(s16, HIGH, DIGIT_BITS + shift);
        EE_SET_QACC(s16, LOW);
        EE_MAC_LOAD(s16, RE_HIGH, COS, LOW, constant, 16);
        EE_MAC_LOAD(s16, IM_HIGH, SIN, COS, twiddle, 16);
        EE_MAC_LOAD(s16, HIGH, LOW, ZERO, constant, -16);
        EE_NARROW(s16, LOW, shift);
        EE_SUBTRACT_STORE(s16, RE_LOW, ZERO, RE_LOW, LOW, low);
        EE_SUBTRACT_STORE(s16, RE_HIGH, ZERO, RE_HIGH, HIGH, high);

        EE_ZERO_QACC(); /* im cos - re sin, with re now negated */
        EE_MAC_LOAD(s16, IM_LOW, COS, SIN, twiddle, 16);
        EE_MAC(s16, RE_LOW, SIN);
        add_cross_terms(unit, IM_LOW, IM_HIGH, RE_LOW, RE_HIGH, &twiddle, !is_shared);
        EE_MAC_LOAD(s16, IM_HIGH, COS, RE_LOW, source, 16);
        EE_MAC_LOAD(s16, RE_HIGH, SIN, IM_LOW, source, 16);
        EE_NARROW(s16, HIGH, DIGIT_BITS + shift);
        EE_SET_QACC(s16, LOW);
        EE_MAC_LOAD(s16, IM_HIGH, COS, LOW, constant, 0);
        EE_MAC_LOAD(s16, RE_HIGH, SIN, COS, twiddle, 16);
        EE_MAC_LOAD(s16, HIGH, LOW, SIN, twiddle, 16);
        EE_NARROW(s16, LOW, shift);
        EE_STORE(LOW, low, 64 * output_stride - 16);
        EE_STORE(HIGH, high, 64 * output_stride - 16);
    } while (source != source_end);
}

#endif
