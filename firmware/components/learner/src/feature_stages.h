/* The stages of feature extraction, in the order that features.c runs them. */
#ifndef LEARNER_FEATURE_STAGES_H
#define LEARNER_FEATURE_STAGES_H

#include "learner/features.h"
#include "tinyml/fixed_point.h"

#define CELL_SIZE 3 /* pixels along each side of a cell, which is one downsampled pixel */
#define MAX_CELLS ((LEARNER_SHORT_SIDE / CELL_SIZE) * (LEARNER_LONG_SIDE / CELL_SIZE))
#define BORDER_CELLS 4 /* along each edge; these are assumed to be background */
#define LOG_ONE 256    /* base-2 logarithms are Q8 */
#define MAX_WEIGHT 63  /* of a cell that is certainly part of the object */

/* Logarithms, so that a change of illuminant adds the same offset to every cell. */
typedef struct {
    int16_t luma;   /* the mean of the three channels */
    int16_t warmth; /* red over blue */
    int16_t tint;   /* green over both */
} log_color;

typedef struct {
    int width, height;           /* in cells */
    log_color cells[MAX_CELLS];  /* [height][width], like the other arrays */
    uint8_t raw_reds[MAX_CELLS]; /* the linear red channel, to detect clipping */
    log_color background;        /* the mean of the border */
    uint8_t weights[MAX_CELLS];  /* the object's mask, 0 to MAX_WEIGHT; 0 on the border */
} cell_image;

#define AXIS_BINS 16         /* along each color axis of the segmentation's histograms */
#define MAX_COLOR_OFFSET 800 /* from the background; beyond it, every axis is in its last bin */

typedef struct {
    uint8_t bin_tables[3][2 * MAX_COLOR_OFFSET + 1]; /* per axis, from a color offset to a bin */
    uint16_t cell_bins[MAX_CELLS];
    uint8_t saliency[MAX_CELLS];
    uint32_t border_counts[AXIS_BINS * AXIS_BINS * AXIS_BINS];
    uint32_t interior_counts[AXIS_BINS * AXIS_BINS * AXIS_BINS];
} segmentation_scratch;

/* These bins are half as wide as an example's warmth bins, and cover every simulated illuminant. */
#define FINE_WARMTH_BINS (2 * LEARNER_WARMTH_BINS - 1 + 2 * LEARNER_ILLUMINANT_STEPS)

typedef struct {
    uint32_t fine_counts[FINE_WARMTH_BINS][LEARNER_TINT_BINS * LEARNER_LUMA_BINS];
    uint32_t relit_counts[LEARNER_WARMTH_BINS][LEARNER_TINT_BINS * LEARNER_LUMA_BINS];
} histogram_scratch;

/* Sums of RGB565 pixels. Green spans both bytes, so it is cheapest to derive it from the byte sums
 * by subtracting red and blue. */
typedef struct {
    int32_t high_bytes, low_bytes, red, blue;
} pixel_sums;

static inline void add_pixel(pixel_sums *sums, const uint8_t *pixel) {
    sums->high_bytes += pixel[0], sums->red += pixel[0] & 0xF8;
    sums->low_bytes += pixel[1], sums->blue += pixel[1] & 0x1F;
}

/* Writes the sums of red, green and blue, each scaled as an 8-bit channel. */
static inline void get_channel_sums(pixel_sums sums, int32_t channels[3]) {
    channels[0] = sums.red;
    channels[1] = ((sums.high_bytes - sums.red) << 5) + ((sums.low_bytes - sums.blue) >> 3);
    channels[2] = sums.blue << 3;
}

/* Returns sign(value) * log2(1 + |value| / knee) in Q8, whose resolution is finest near zero. */
static inline int32_t compress_value(int32_t value, int32_t knee) {
    int32_t logarithm =
        (log2_q12((uint32_t)(abs_int32(value) + knee)) - log2_q12((uint32_t)knee)) >> 4;
    return value < 0 ? -logarithm : logarithm;
}

/* Writes the image's size, `cells` and `raw_reds`. */
void learner_downsample_frame(const learner_frame *frame, cell_image *image);

/* Writes the image's `background` and `weights`. */
void learner_segment_object(cell_image *image, segmentation_scratch *scratch);

/* Corrects the `cells` whose red channel is clipped. */
void learner_recover_highlights(cell_image *image);

/* Writes all of `features` except the color grid. */
void learner_compute_histograms(const cell_image *image, histogram_scratch *scratch,
                                learner_features *features);

/* Writes `grid` as [6][8][3]. */
void learner_compute_color_grid(const learner_frame *frame, uint8_t grid[LEARNER_GRID_BYTES]);

#endif
