/* The stages of fft.c, with a group in place of each value. At first a group's lanes are adjacent
 * in time, and each has a different twiddle factor. When too few time indices remain, a transpose
 * makes the lanes adjacent in frequency, and they then share one factor. */
#include "fft_simd.h"

/* Transposes [time / 8][frequency][time % 8] to [time][frequency], with 8 * run_length frequencies.
 * Register n holds row n of a tile. */
static void transpose_groups(const complex_group *input, complex_group *output, int group_count,
                             int run_length) {
    DECLARE_SIMD_UNIT;
    int row_bytes = run_length * (int)sizeof *output;
    for (const complex_group *end = input + group_count; input != end;
         output += (TINYML_INT16_LANES - 1) * run_length) {
        for (const complex_group *row_end = output + run_length; output != row_end;
             input += TINYML_INT16_LANES - 1) {
            for (const complex_group *tile_end = output + 1; output != tile_end;) {
                EE_LOAD(0, input, 64), EE_LOAD(1, input, 64), EE_LOAD(2, input, 64);
                EE_LOAD(3, input, 64), EE_LOAD(4, input, 64), EE_LOAD(5, input, 64);
                EE_LOAD(6, input, 64), EE_LOAD(7, input, 16 - 7 * 64);
                EE_ZIP(16, 0, 4), EE_ZIP(16, 1, 5), EE_ZIP(16, 2, 6), EE_ZIP(16, 3, 7);
                EE_ZIP(16, 0, 2), EE_ZIP(16, 1, 3), EE_ZIP(16, 4, 6), EE_ZIP(16, 5, 7);
                EE_ZIP(16, 0, 1), EE_ZIP(16, 2, 3), EE_ZIP(16, 4, 5), EE_ZIP(16, 6, 7);
                EE_STORE_STRIDED(0, output, row_bytes), EE_STORE_STRIDED(1, output, row_bytes);
                EE_STORE_STRIDED(2, output, row_bytes), EE_STORE_STRIDED(3, output, row_bytes);
                EE_STORE_STRIDED(4, output, row_bytes), EE_STORE_STRIDED(5, output, row_bytes);
                EE_STORE_STRIDED(6, output, row_bytes);
                EE_STORE_STRIDED(7, output, 16 - 7 * row_bytes);
            }
        }
    }
}

const complex_group *tinyml_compute_rfft_simd(const tinyml_fft *fft, complex_group *data) {
    int group_count = fft->size / 2 / TINYML_INT16_LANES;
    int quarter_size = group_count / 4, run_length = 4;
    const tinyml_twiddles *first_twiddles = fft->twiddles + group_count / 2;
    const tinyml_twiddles *twiddles = first_twiddles + 3 * quarter_size;
    complex_group *scratch = data;
    data += group_count;
    tinyml_run_radix4_butterflies(scratch, quarter_size);
    tinyml_apply_first_twiddles(first_twiddles, scratch, data, quarter_size);
    for (; run_length <= quarter_size; twiddles += 3 * quarter_size / run_length, run_length *= 4) {
        complex_group *previous = data;
        tinyml_run_radix4_butterflies(data, quarter_size);
        tinyml_apply_twiddles(twiddles, data, scratch, quarter_size, run_length);
        data = scratch, scratch = previous;
    }
    run_length /= TINYML_INT16_LANES; /* a transform of 16 or 8 points remains */
    transpose_groups(data, scratch, group_count, run_length);
    tinyml_run_radix4_butterflies(scratch, quarter_size);
    tinyml_apply_last_twiddles(first_twiddles, scratch, data, quarter_size, run_length);
    (4 * run_length == quarter_size ? tinyml_run_radix4_butterflies
                                    : tinyml_run_radix2_butterflies)(data, 4 * run_length);
    tinyml_split_rfft(fft->twiddles, data, scratch, group_count / 2);
    return scratch;
}
