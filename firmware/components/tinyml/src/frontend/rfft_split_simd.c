/* Separates the spectra of the even and the odd samples and combines them, as split_rfft() in fft.c
 * does.
 *
 * Pointers move outwards from the middle bin. Each helper processes one part, real or imaginary. It
 * starts at that part's low digit, and advances the pointer into the upper half by `upper_step`
 * bytes and the pointer into the lower half by `lower_step` bytes. */
#include "fft_rotation.h"

enum { A_LOW, A_HIGH, B_LOW, B_HIGH, X, Y, ONE, MASK };                    /* registers */
enum { TO_HIGH = 32, TO_IMAGINARY = 16, TO_NEXT = 48, TO_PREVIOUS = -80 }; /* steps in bytes */

/* Normalizes the low digit to the range 0 to 2^13. */
ALWAYS_INLINE void propagate_carry(simd_unit *unit, int low, int high, int temporary) {
    EE_MULTIPLY(s16, temporary, low, ONE);
    EE_AND(low, low, MASK);
    EE_ADD(s16, high, high, temporary);
}

/* `b` mirrors `a` about the middle bin, so its first lane comes from the next higher group. */
ALWAYS_INLINE void load_mirrored_groups(simd_unit *unit, const complex_group **a,
                                        const complex_group **b, int upper_step, int lower_step) {
    EE_LOAD(B_HIGH, *b, sizeof **b);
    EE_LOAD(X, *b, TO_HIGH);
    EE_LOAD(Y, *b, -(int)sizeof **b);
    EE_LOAD(B_LOW, *b, lower_step - TO_HIGH);
    EE_EXTRACT_LOAD(B_HIGH, X, A_LOW, *a, TO_HIGH);
    EE_EXTRACT_LOAD(B_LOW, Y, A_HIGH, *a, upper_step - TO_HIGH);
    /* Four zips reverse all 16 lanes, which also swaps the digits into B_LOW and B_HIGH. */
    EE_ZIP(16, B_LOW, B_HIGH), EE_ZIP(16, B_HIGH, B_LOW);
    EE_ZIP(16, B_LOW, B_HIGH), EE_ZIP(16, B_HIGH, B_LOW);
    propagate_carry(unit, B_LOW, B_HIGH, X);
    propagate_carry(unit, A_LOW, A_HIGH, X);
}

/* Leaves A + B in X and Y, and A - B in A. */
ALWAYS_INLINE void compute_sum_and_difference(simd_unit *unit) {
    EE_ADD(s16, X, A_LOW, B_LOW);
    EE_ADD(s16, Y, A_HIGH, B_HIGH);
    EE_SUBTRACT(s16, A_LOW, A_LOW, B_LOW);
    EE_SUBTRACT(s16, A_HIGH, A_HIGH, B_HIGH);
}

ALWAYS_INLINE void store_digits(simd_unit *unit, int low, int high, complex_group **output,
                                int step) {
    EE_STORE(low, *output, TO_HIGH);
    EE_STORE(high, *output, step - TO_HIGH);
}

/* even + odd is a bin of the lower half, and even - odd is its mirrored bin. */
ALWAYS_INLINE void combine_spectra(simd_unit *unit, complex_group **even, complex_group **odd,
                                   int upper_step, int lower_step) {
    EE_LOAD(A_LOW, *even, TO_HIGH);
    EE_LOAD(A_HIGH, *even, -TO_HIGH);
    EE_LOAD(B_LOW, *odd, TO_HIGH);
    EE_LOAD(B_HIGH, *odd, -TO_HIGH);
    compute_sum_and_difference(unit);
    propagate_carry(unit, X, Y, B_HIGH);
    propagate_carry(unit, A_LOW, A_HIGH, B_HIGH);
    store_digits(unit, X, Y, even, lower_step);
    store_digits(unit, A_LOW, A_HIGH, odd, upper_step);
}

ALWAYS_INLINE void prepare_carries(simd_unit *unit) {
    EE_SET_SHIFT(DIGIT_BITS);
    SET_LANES(ONE, 1);
    SET_LANES(MASK, DIGIT_ONE - 1);
}

void tinyml_split_rfft(const tinyml_twiddles *twiddles, const complex_group *input,
                       complex_group *output, int half_size) {
    DECLARE_SIMD_UNIT;
    const complex_group *upper = input + half_size, *lower = upper - 1;
    complex_group *middle = output + half_size, *end = middle + half_size;
    prepare_carries(unit);
    EE_SET_OFFSET(sizeof(int16_t));
    /* With b conjugated, even = a + b goes to the lower half and odd = a - b to the upper half. */
    for (complex_group *odd = middle, *even = middle - 1; odd != end;) {
        load_mirrored_groups(unit, &upper, &lower, TO_IMAGINARY, TO_IMAGINARY);
        compute_sum_and_difference(unit);
        store_digits(unit, X, Y, &even, TO_IMAGINARY);
        store_digits(unit, A_LOW, A_HIGH, &odd, TO_IMAGINARY);
        load_mirrored_groups(unit, &upper, &lower, TO_NEXT, TO_PREVIOUS);
        compute_sum_and_difference(unit);
        store_digits(unit, A_LOW, A_HIGH, &even, TO_PREVIOUS);
        store_digits(unit, X, Y, &odd, TO_NEXT);
    }
    rotate_groups(unit, twiddles, false, middle, end, middle, 1, 0);
    prepare_carries(unit);
    for (complex_group *odd = middle, *even = middle - 1; odd != end;) {
        combine_spectra(unit, &even, &odd, TO_IMAGINARY, TO_IMAGINARY);
        combine_spectra(unit, &even, &odd, TO_NEXT, TO_PREVIOUS);
    }
}
