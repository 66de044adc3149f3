/* Segments the object: the cells whose colors are much rarer on the border than in the interior. */
#include <stdbool.h>
#include <string.h>

#include "feature_stages.h"

#define MIN_OBJECT_CELLS 300 /* a smaller mask is blended with the center prior */

static bool is_on_border(const cell_image *image, int x, int y) {
    return x < BORDER_CELLS || y < BORDER_CELLS || x >= image->width - BORDER_CELLS ||
           y >= image->height - BORDER_CELLS;
}

static int32_t count_interior_cells(const cell_image *image) {
    return (image->width - 2 * BORDER_CELLS) * (image->height - 2 * BORDER_CELLS);
}

static int32_t count_border_cells(const cell_image *image) {
    return image->width * image->height - count_interior_cells(image);
}

static log_color compute_border_mean(const cell_image *image) {
    int32_t luma = 0, warmth = 0, tint = 0, count = count_border_cells(image);
    const log_color *cell = image->cells;
    for (int y = 0; y < image->height; y++) {
        for (int x = 0; x < image->width; x++, cell++) {
            if (!is_on_border(image, x, y)) continue;
            luma += cell->luma, warmth += cell->warmth, tint += cell->tint;
        }
    }
    return (log_color){(int16_t)(luma / count), (int16_t)(warmth / count), (int16_t)(tint / count)};
}

/* Bins are narrow near the background's color, and wide far from it. */
static void build_bin_table(uint8_t table[2 * MAX_COLOR_OFFSET + 1], int32_t knee) {
    for (int32_t offset = 0, bin_offset = 0; offset <= MAX_COLOR_OFFSET; offset++) {
        if (bin_offset < AXIS_BINS / 2 - 1) {
            bin_offset = compress_value(offset, knee) * 5 / 2 / LOG_ONE;
        }
        table[MAX_COLOR_OFFSET - offset] = (uint8_t)(AXIS_BINS / 2 - 1 - bin_offset);
        table[MAX_COLOR_OFFSET + offset] = (uint8_t)(AXIS_BINS / 2 + bin_offset);
    }
}

static uint16_t get_color_bin(log_color cell, log_color background,
                              const segmentation_scratch *scratch) {
    enum { MAX = MAX_COLOR_OFFSET };
    int luma = scratch->bin_tables[0][MAX + clamp_int32(cell.luma - background.luma, -MAX, MAX)];
    int warmth =
        scratch->bin_tables[1][MAX + clamp_int32(cell.warmth - background.warmth, -MAX, MAX)];
    int tint = scratch->bin_tables[2][MAX + clamp_int32(cell.tint - background.tint, -MAX, MAX)];
    return (uint16_t)((luma * AXIS_BINS + warmth) * AXIS_BINS + tint);
}

/* Convolves with the kernel 1, 2, 1 along each axis. */
static void blur_histogram(uint32_t counts[AXIS_BINS * AXIS_BINS * AXIS_BINS]) {
    for (int stride = 1; stride <= AXIS_BINS * AXIS_BINS; stride *= AXIS_BINS) {
        for (int line = 0; line < AXIS_BINS * AXIS_BINS; line++) {
            uint32_t *count = counts + line / stride * stride * AXIS_BINS + line % stride;
            uint32_t previous = 0;
            for (int i = 1; i < AXIS_BINS; i++, count += stride) {
                uint32_t current = *count;
                *count = previous + 2 * current + count[stride];
                previous = current;
            }
            *count = previous + 2 * *count;
        }
    }
}

static void build_color_histograms(const cell_image *image, segmentation_scratch *scratch) {
    build_bin_table(scratch->bin_tables[0], LOG_ONE / 2);
    build_bin_table(scratch->bin_tables[1], LOG_ONE / 5);
    build_bin_table(scratch->bin_tables[2], LOG_ONE / 7);
    memset(scratch->border_counts, 0, sizeof scratch->border_counts);
    memset(scratch->interior_counts, 0, sizeof scratch->interior_counts);
    for (int y = 0, i = 0; y < image->height; y++) {
        for (int x = 0; x < image->width; x++, i++) {
            scratch->cell_bins[i] = get_color_bin(image->cells[i], image->background, scratch);
            (is_on_border(image, x, y) ? scratch->border_counts
                                       : scratch->interior_counts)[scratch->cell_bins[i]]++;
        }
    }
    blur_histogram(scratch->border_counts);
    blur_histogram(scratch->interior_counts);
}

/* A cell's saliency is MAX_WEIGHT if its color is at least six times denser in the interior than on
 * the border, and 0 if it is less than twice as dense. */
static void compute_saliency(const cell_image *image, segmentation_scratch *scratch) {
    uint32_t slope =
        (uint32_t)(3 * MAX_WEIGHT * count_interior_cells(image) / count_border_cells(image));
    for (int i = 0; i < image->width * image->height; i++) {
        int bin = scratch->cell_bins[i];
        uint32_t penalty =
            slope * scratch->border_counts[bin] / (scratch->interior_counts[bin] + 1);
        scratch->saliency[i] =
            (uint8_t)clamp_int32(3 * MAX_WEIGHT / 2 - (int32_t)penalty, 0, MAX_WEIGHT);
    }
}

static inline int32_t min3_int32(int32_t a, int32_t b, int32_t c) {
    return a < b ? (a < c ? a : c) : (b < c ? b : c);
}

static inline int32_t erode_row(const uint8_t *center) {
    return min3_int32(center[-1], center[0], center[1]);
}

/* Writes `weights` as mostly the 3x3 erosion of `saliency`, because isolated cells are noise and
 * cells on the object's boundary are partly background. Returns the total weight. */
static int32_t erode_mask(cell_image *image, const uint8_t *saliency) {
    int32_t width = image->width, total = 0;
    memset(image->weights, 0, sizeof image->weights);
    for (int y = BORDER_CELLS; y < image->height - BORDER_CELLS; y++) {
        for (int i = y * width + BORDER_CELLS; i < (y + 1) * width - BORDER_CELLS; i++) {
            const uint8_t *center = saliency + i;
            int32_t eroded =
                min3_int32(erode_row(center - width), erode_row(center), erode_row(center + width));
            total += image->weights[i] = (uint8_t)((7 * eroded + *center) / 8);
        }
    }
    return total;
}

/* Adds weight at the image's center, more of it the smaller the mask's `total_weight` is. */
static void add_center_prior(cell_image *image, int32_t total_weight) {
    enum { RADIUS = 30, MAX_PEAK = MAX_WEIGHT / 4 };
    int32_t peak = MAX_PEAK - MAX_PEAK * total_weight / (MIN_OBJECT_CELLS * MAX_WEIGHT);
    for (int y = -RADIUS; y <= RADIUS && peak > 0; y++) {
        uint8_t *row = image->weights + (image->height / 2 + y) * image->width + image->width / 2;
        for (int x = -RADIUS; x <= RADIUS; x++) {
            int32_t prior = peak - peak * (x * x + y * y) / (RADIUS * RADIUS);
            row[x] = (uint8_t)clamp_int32(row[x] + prior, row[x], MAX_WEIGHT);
        }
    }
}

void learner_segment_object(cell_image *image, segmentation_scratch *scratch) {
    image->background = compute_border_mean(image);
    build_color_histograms(image, scratch);
    compute_saliency(image, scratch);
    add_center_prior(image, erode_mask(image, scratch->saliency));
}
