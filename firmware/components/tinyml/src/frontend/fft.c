#include "fft.h"

#include "tinyml/fixed_point.h"

static inline complex_int32 add_complex(complex_int32 a, complex_int32 b) {
    return (complex_int32){a.re + b.re, a.im + b.im};
}

static inline complex_int32 subtract_complex(complex_int32 a, complex_int32 b) {
    return (complex_int32){a.re - b.re, a.im - b.im};
}

static inline complex_int32 scale_complex(complex_int32 a, int factor) {
    return (complex_int32){a.re * factor, a.im * factor};
}

/* Returns the high 32 bits of a * x + b * y. Requires even x and y, so that the products' low words
 * can be halved exactly, and added without overflow. */
static inline int32_t sum_products_high(int32_t a, int32_t x, int32_t b, int32_t y) {
    uint32_t low_sum = (uint32_t)a * (uint32_t)x / 2 + (uint32_t)b * (uint32_t)y / 2;
    return multiply_high_signed(a, x) + multiply_high_signed(b, y) + (int32_t)(low_sum >> 31);
}

/* Rotates z clockwise by a Q30 `twiddle`, and divides it by four, rounding down. */
static inline complex_int32 rotate_complex(complex_int32 z, complex_int32 twiddle) {
    return (complex_int32){sum_products_high(z.re, twiddle.re, z.im, twiddle.im),
                           sum_products_high(z.im, twiddle.re, -z.re, twiddle.im)};
}

static inline complex_int32 get_twiddle_q30(const tinyml_twiddles *table, int index) {
    return scale_complex(get_twiddle(table, (unsigned)index), 1 << (30 - TWIDDLE_BITS));
}

/* For the real or the imaginary part of a radix-4 butterfly, writes the even outputs to `a` and
 * `c`, and the differences that the odd outputs need to `u` and `v`. Each input was rounded down,
 * by 0.5 on average. That bias cancels except in the sum of all four, which therefore adds 2. */
static inline void compute_even_outputs(int32_t *a, int32_t b, int32_t *c, int32_t d, int32_t *u,
                                        int32_t *v) {
    int32_t ac = *a + *c, bd = b + d;
    *u = *a - *c, *v = b - d;
    *a = ac + bd + 2, *c = ac - bd;
}

static void run_radix4_butterflies(complex_int32 *data, int quarter_size) {
    complex_int32 *a = data, *b = a + quarter_size, *c = b + quarter_size, *d = c + quarter_size;
    for (int n = quarter_size; n > 0; n--, a++, b++, c++, d++) {
        complex_int32 u, v;
        compute_even_outputs(&a->re, b->re, &c->re, d->re, &u.re, &v.re);
        compute_even_outputs(&a->im, b->im, &c->im, d->im, &u.im, &v.im);
        *b = (complex_int32){u.re + v.im, u.im - v.re};
        *d = (complex_int32){u.re - v.im, u.im + v.re};
    }
}

static void run_radix2_butterflies(complex_int32 *data, int half_size) {
    complex_int32 *a = data, *b = data + half_size;
    for (int n = half_size; n > 0; n--) {
        complex_int32 sum = add_complex(*a, *b), difference = subtract_complex(*a, *b);
        *a++ = add_complex(sum, (complex_int32){1, 1});
        *b++ = difference;
    }
}

/* Applies a twiddle factor of 1, which only divides by four. */
static inline void downscale_run(const complex_int32 *input, complex_int32 *output, int count) {
    for (; count; count--, input++) {
        *output++ = (complex_int32){input->re >> STAGE_SHIFT, input->im >> STAGE_SHIFT};
    }
}

/* Inlining this would spill registers. */
static __attribute__((noinline)) void rotate_run(const tinyml_twiddles *table, int index,
                                                 const complex_int32 *input, complex_int32 *output,
                                                 int count) {
    complex_int32 twiddle = get_twiddle_q30(table, index);
    do {
        *output++ = rotate_complex(*input++, twiddle);
    } while (--count);
}

/* Applies twiddle factors to the four quarters of `input`, and interleaves them in runs of
 * `run_length`. Each run uses the factor of its first value in the first stage's `table`. */
static void apply_twiddles(const tinyml_twiddles *table, const complex_int32 *input,
                           complex_int32 *output, int quarter_size, int run_length) {
    for (int i = 0; i < quarter_size; i += run_length) {
        downscale_run(input + i, output + 4 * i, run_length);
    }
    for (int quarter = 1; quarter < 4; quarter++) {
        input += quarter_size, output += run_length;
        downscale_run(input, output, run_length);
        for (int i = run_length; i < quarter_size; i += run_length) {
            rotate_run(table, (quarter - 1) * quarter_size + i, input + i, output + 4 * i,
                       run_length);
        }
    }
}

/* Converts the packed complex FFT to the real signal's spectrum, from the middle bin outwards. */
static void split_rfft(const tinyml_twiddles *table, complex_int32 *data, int half_size) {
    data[0] = (complex_int32){2 * (data[0].re - data[0].im), 0};
    for (int k = 0; k < half_size; k++) {
        complex_int32 *lower = data + half_size - k, *upper = data + half_size + k;
        complex_int32 conjugate = {lower->re, -lower->im};
        complex_int32 even = add_complex(*upper, conjugate);
        complex_int32 odd = rotate_complex(scale_complex(subtract_complex(*upper, conjugate), 4),
                                           get_twiddle_q30(table, k));
        *lower = add_complex(even, odd);
        *upper = subtract_complex(even, odd);
    }
}

complex_int32 *tinyml_compute_rfft(const tinyml_fft *fft, complex_int32 *data) {
    int count = fft->size / 2, run_length = 1;
    const tinyml_twiddles *stage_twiddles =
        fft->twiddles + (count / 2 + TINYML_INT16_LANES - 1) / TINYML_INT16_LANES;
    for (complex_int32 *scratch = data + count; 4 * run_length < count; run_length *= 4) {
        complex_int32 *previous = data;
        run_radix4_butterflies(data, count / 4);
        apply_twiddles(stage_twiddles, data, scratch, count / 4, run_length);
        data = scratch, scratch = previous;
    }
    (4 * run_length == count ? run_radix4_butterflies : run_radix2_butterflies)(data, run_length);
    split_rfft(fft->twiddles, data, count / 2);
    return data;
}
