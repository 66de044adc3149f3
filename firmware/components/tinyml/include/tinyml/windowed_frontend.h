/* Front ends that normalize over a whole window, and so recompute all its features at every step.
 *
 * Like those of frontend.h, they use only integers. The caller owns `scratch`, which is aligned to
 * TINYML_LANES and holds no state between calls. */
#ifndef TINYML_WINDOWED_FRONTEND_H
#define TINYML_WINDOWED_FRONTEND_H

#include "tinyml/frontend.h"

#define TINYML_MAX_FFT 1024

/* A log-mel spectrogram that is standardized as a whole, or with `dct_matrix` MFCCs, of which each
 * coefficient is standardized separately. Features are z-scores in Q4. */
typedef struct {
    tinyml_filterbank filterbank; /* its FFT size is at most TINYML_MAX_FFT */
    const int16_t *dct_matrix;    /* [feature_count][band_count], Q15; or NULL */
    int32_t sample_count;         /* in the window */
    int32_t dynamic_range;        /* log2 of power that is kept below the window's peak, Q12 */
    uint16_t frame_count, hop_length;
    uint16_t feature_count;   /* per frame: band_count, or at most that many MFCCs */
    uint16_t reflect_padding; /* samples that are mirrored at each end of the window */
} tinyml_spectrogram_config;

#define TINYML_SPECTROGRAM_WORDS(fft_size, band_count, frame_count) \
    (TINYML_FILTERBANK_WORDS(fft_size) + (band_count) * (frame_count))

/* Converts `samples` [sample_count] to `features` [frame_count][feature_count]. `scratch` is
 * [TINYML_SPECTROGRAM_WORDS]. */
void tinyml_compute_spectrogram_features(const tinyml_spectrogram_config *config, bool use_simd,
                                         int32_t *scratch, const int16_t *samples,
                                         int8_t *features);

/* For each of six axes, after its mean is subtracted: RMS, skewness and kurtosis; the skewness and
 * kurtosis of its power spectrum; and that spectrum's fft.size / 2 bins, each the maximum over all
 * frames. A magnitude x is compressed to log2(1 + x) - 8, and all features are in Q4. */
typedef struct {
    tinyml_fft fft;
    int32_t sample_count; /* in the window */
} tinyml_spectral_config;

#define TINYML_SPECTRAL_WORDS(fft_size, sample_count) (3 * (fft_size) + (sample_count))

/* Converts `samples` [sample_count][6] to `features` [6][5 + fft.size / 2]. `scratch` is
 * [TINYML_SPECTRAL_WORDS]. */
void tinyml_compute_spectral_features(const tinyml_spectral_config *config, int32_t *scratch,
                                      const int16_t *samples, int8_t *features);

#endif
