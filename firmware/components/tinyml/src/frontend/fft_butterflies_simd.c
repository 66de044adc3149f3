/* The first half of an FFT stage: in-place sums and differences, one digit at a time. */
#include "fft_simd.h"

typedef struct {
    complex_group *a, *b, *c, *d;
} quarter_pointers;

/* Processes one digit, with u = a - c and v = b - d. Loads and stores are fused with additions
 * where possible. The low digit of the sum of all four inputs gets the same bias as in fft.c. */
ALWAYS_INLINE void run_radix4_butterfly(simd_unit *unit, quarter_pointers *input,
                                        quarter_pointers *output, bool is_low_digit) {
    enum { U_RE, V_RE, U_IM, V_IM, X, Y, AC, BD };
    static const int16_vector biases[] TINYML_ALIGNED = {REPEAT_LANES(2), REPEAT_LANES(2)};
    const int16_t *bias = biases[0];
    EE_LOAD(X, input->a, 16);
    EE_LOAD(Y, input->c, 16);
    EE_ADD_LOAD(s16, AC, X, Y, BD, input->b);
    EE_SUBTRACT_LOAD(s16, U_RE, X, Y, Y, input->d);
    EE_SUBTRACT_LOAD(s16, V_RE, BD, Y, X, input->a);
    EE_ADD_LOAD(s16, BD, BD, Y, Y, input->c);
    if (is_low_digit) EE_SUBTRACT_LOAD(s16, U_IM, AC, BD, V_IM, bias);
    if (!is_low_digit) EE_SUBTRACT(s16, U_IM, AC, BD);
    EE_ADD_STORE(s16, BD, AC, BD, U_IM, output->c);
    if (is_low_digit) EE_ADD(s16, BD, BD, V_IM);

    EE_ADD_STORE(s16, AC, X, Y, BD, output->a);
    EE_SUBTRACT_LOAD(s16, U_IM, X, Y, X, input->b);
    EE_LOAD(Y, input->d, 16);
    EE_SUBTRACT(s16, V_IM, X, Y);
    EE_ADD(s16, BD, X, Y);
    if (is_low_digit) EE_SUBTRACT_LOAD(s16, X, AC, BD, Y, bias);
    if (!is_low_digit) EE_SUBTRACT(s16, X, AC, BD);
    EE_ADD_STORE(s16, BD, AC, BD, X, output->c);
    if (is_low_digit) EE_ADD(s16, BD, BD, Y);

    EE_ADD_STORE(s16, X, U_RE, V_IM, BD, output->a);
    EE_SUBTRACT_STORE(s16, Y, U_IM, V_RE, X, output->b);
    EE_SUBTRACT_STORE(s16, X, U_RE, V_IM, Y, output->b);
    EE_ADD_STORE(s16, Y, U_IM, V_RE, X, output->d);
    EE_STORE(Y, output->d, 16);
}

void tinyml_run_radix4_butterflies(complex_group *data, int quarter_size) {
    DECLARE_SIMD_UNIT;
    quarter_pointers input = {data, data + quarter_size, data + 2 * quarter_size,
                              data + 3 * quarter_size};
    quarter_pointers output = input;
    do {
        run_radix4_butterfly(unit, &input, &output, true);
        run_radix4_butterfly(unit, &input, &output, false);
    } while (input.a != data + quarter_size);
}

ALWAYS_INLINE void run_radix2_butterfly(simd_unit *unit, complex_group **a, complex_group **b,
                                        bool is_low_digit) {
    enum { A, B, DIFFERENCE, BIAS };
    EE_LOAD(A, *a, 0);
    EE_LOAD(B, *b, 0);
    EE_SUBTRACT(s16, DIFFERENCE, A, B);
    EE_ADD_STORE(s16, A, A, B, DIFFERENCE, *b);
    if (is_low_digit) {
        SET_LANES(BIAS, 1);
        EE_ADD(s16, A, A, BIAS);
    }
    EE_STORE(A, *a, 16);
}

void tinyml_run_radix2_butterflies(complex_group *data, int half_size) {
    DECLARE_SIMD_UNIT;
    for (complex_group *a = data, *b = data + half_size; a != data + half_size;) {
        run_radix2_butterfly(unit, &a, &b, true);
        run_radix2_butterfly(unit, &a, &b, true);
        run_radix2_butterfly(unit, &a, &b, false);
        run_radix2_butterfly(unit, &a, &b, false);
    }
}
