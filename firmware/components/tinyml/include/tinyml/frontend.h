/* Streaming front ends, which convert a frame of samples to a column of int8 features.
 *
 * All arithmetic is in integers, so every machine computes the same bytes. Features are base-2
 * logarithms in Q4. The caller owns `state`, and zeroes it before the first frame. */
#ifndef TINYML_FRONTEND_H
#define TINYML_FRONTEND_H

#include <stdbool.h>
#include <stdint.h>

#include "tinyml/placement.h"

#define TINYML_MAX_BANDS 128
#define TINYML_INT16_LANES 8 /* int16 values in a SIMD register, called a group */

/* A group of twiddle factors: cosines and sines in Q26, as high * 2^13 + low with |low| <= 2^12.
 * With Q15 factors, a loud tone would leak into quiet bands. */
typedef struct {
    int16_t cos_low[TINYML_INT16_LANES], sin_low[TINYML_INT16_LANES];
    int16_t cos_high[TINYML_INT16_LANES], sin_high[TINYML_INT16_LANES];
} tinyml_twiddles;

/* A real-input FFT. pipeline/runtime/frontend_tables.py generates `twiddles`, which is aligned: a
 * quarter circle in steps of 1 / size, followed by the tables of the stages that have one. */
typedef struct {
    const tinyml_twiddles *twiddles;
    uint16_t size; /* a power of two, at least 8 */
} tinyml_fft;

/* The spectrum indices that a band covers, in whole groups. In the upper half of the spectrum,
 * index i holds bin i. In the lower half, indices 8g to 8g + 7 hold bins 8g + 8 down to 8g + 1. */
typedef struct {
    uint16_t first_index, bin_count;
} tinyml_bin_range;

/* A mel filterbank over a Hann-windowed frame. No band includes the DC or the Nyquist bin. */
typedef struct {
    tinyml_fft fft;
    const tinyml_bin_range *bin_ranges; /* [band_count] */
    const int16_t *gains;     /* square roots of the weights, Q13, plus a padding group; aligned */
    uint32_t gain_norm_bound; /* at least the L2 norm of every band's gains, and at least 2^14 */
    uint16_t band_count;      /* 1 to TINYML_MAX_BANDS */
    uint16_t power_floor;     /* added to each band's power */
} tinyml_filterbank;

/* The filterbank's scratch size in int32: two spectra, plus padding since SIMD loads read ahead. */
#define TINYML_FILTERBANK_WORDS(fft_size) (2 * (fft_size) + 16)

/* Log-mel power, minus either the recent peak of all bands or each band's running mean. */
typedef struct {
    tinyml_filterbank filterbank;
    uint16_t peak_decay;           /* log2 of power per frame, Q12; 0 selects the running mean */
    uint16_t time_constant_frames; /* of the running mean */
    int8_t zero_point;
} tinyml_mel_config;

#define TINYML_MEL_WORDS(fft_size, band_count) \
    (TINYML_FILTERBANK_WORDS(fft_size) + 2 + (band_count))

/* Converts `frame` [fft.size] to `column` [band_count]. `state` [TINYML_MEL_WORDS] and `frame` are
 * aligned to TINYML_LANES. `use_simd` selects the ESP32-S3's instructions, for the same result. */
void tinyml_compute_mel_features(const tinyml_mel_config *config, bool use_simd, int32_t *state,
                                 const int16_t *frame, int8_t *column);

/* Four features that do not depend on the board's orientation: acceleration parallel and
 * perpendicular to gravity, and angular velocity parallel and perpendicular to gravity. */
typedef struct {
    uint16_t acc_knee, gyro_knee;  /* a magnitude x is compressed to log2(1 + x / knee) */
    uint16_t time_constant_frames; /* of the running mean that estimates gravity, in samples */
    uint8_t include_orientation;   /* adds nine: each axis minus its mean, and the up vector */
} tinyml_gravity_config;

#define TINYML_GRAVITY_WORDS 7

/* Converts `sample` [6] to `column` [4], or [13] with `include_orientation`. A sample is
 * acceleration x, y, z in mg and angular velocity x, y, z in 0.1 degree/s. `state` is
 * [TINYML_GRAVITY_WORDS]. */
void tinyml_compute_gravity_features(const tinyml_gravity_config *config, int32_t *state,
                                     const int16_t *sample, int8_t *column);

#endif
