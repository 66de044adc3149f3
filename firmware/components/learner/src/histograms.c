/* Histograms of the object's cells, all invariant to its position and to the light's intensity. */
#include <string.h>

#include "feature_stages.h"

#define WARMTH_STEP (LOG_ONE / 5) /* between adjacent illuminants */
#define FRACTION_ONE 16           /* positions between bins, and between cells, are Q4 */
#define SHAPE_CENTER ((LEARNER_SHAPE_AXIS_BINS - 1) * FRACTION_ONE / 2)

typedef uint32_t shape_histogram[LEARNER_SHAPE_AXIS_BINS * LEARNER_SHAPE_AXIS_BINS];

/* The object's weighted mean luma, and its centroid and radius in Q4 cells. */
typedef struct {
    int32_t luma, x, y, radius;
} object_moments;

/* A position between two bins, for linear interpolation. */
typedef struct {
    int32_t bin;
    uint32_t fraction; /* of the weight that goes to bin + 1, Q4 */
} bin_position;

/* `bin_width` is in the units of `value`, and `origin` is the Q4 position of a value of 0. */
static inline bin_position locate_bin(int32_t value, int32_t bin_width, int32_t origin,
                                      int32_t bin_count) {
    int32_t position = clamp_int32(value * FRACTION_ONE / bin_width + origin, 0,
                                   (bin_count - 1) * FRACTION_ONE - 1);
    return (bin_position){position / FRACTION_ONE, (uint32_t)position % FRACTION_ONE};
}

/* Distributes `weight` over four adjacent bins of `counts` [rows][column_count]. */
static inline void add_bilinear(uint32_t *counts, int column_count, bin_position row,
                                bin_position column, uint32_t weight) {
    uint32_t *bins = counts + row.bin * column_count + column.bin;
    uint32_t next_row_weight = weight * row.fraction;
    uint32_t row_weight = weight * FRACTION_ONE - next_row_weight;
    bins[0] += row_weight * (FRACTION_ONE - column.fraction);
    bins[1] += row_weight * column.fraction;
    bins[column_count] += next_row_weight * (FRACTION_ONE - column.fraction);
    bins[column_count + 1] += next_row_weight * column.fraction;
}

/* Writes the square roots of `counts`, scaled so that their L2 norm is `norm`. */
static void normalize_histogram(const uint32_t *counts, int bin_count, uint32_t norm,
                                uint8_t *roots) {
    uint32_t total = 0;
    for (int i = 0; i < bin_count; i++) total += counts[i];
    uint32_t total_root = sqrt_uint64(total);
    for (int i = 0; i < bin_count; i++) {
        roots[i] = (uint8_t)((sqrt_uint64(counts[i]) * norm + total_root / 2) / total_root);
    }
}

/* The total weight is never 0, because segmentation falls back to the image's center. */
static object_moments compute_moments(const cell_image *image) {
    int32_t total = 0, luma_sum = 0, x_sum = 0, y_sum = 0;
    for (int y = 0, i = 0; y < image->height; y++) {
        for (int x = 0; x < image->width; x++, i++) {
            int32_t weight = image->weights[i];
            total += weight, luma_sum += weight * image->cells[i].luma;
            x_sum += weight * x, y_sum += weight * y;
        }
    }
    int32_t radius =
        (int32_t)sqrt_uint64((uint32_t)(FRACTION_ONE * FRACTION_ONE * total / (3 * MAX_WEIGHT)));
    return (object_moments){luma_sum / total, FRACTION_ONE * x_sum / total,
                            FRACTION_ONE * y_sum / total, radius};
}

static void accumulate_color(log_color cell, int32_t relative_luma, uint32_t weight,
                             histogram_scratch *scratch) {
    bin_position warmth = locate_bin(
        cell.warmth, WARMTH_STEP, (6 + LEARNER_ILLUMINANT_STEPS) * FRACTION_ONE, FINE_WARMTH_BINS);
    bin_position tint = locate_bin(cell.tint, LOG_ONE / 7, 7 * FRACTION_ONE / 2, LEARNER_TINT_BINS);
    bin_position luma = locate_bin(relative_luma, LOG_ONE, 7 * FRACTION_ONE / 4, LEARNER_LUMA_BINS);
    add_bilinear(scratch->fine_counts[warmth.bin], LEARNER_LUMA_BINS, tint, luma,
                 weight * (FRACTION_ONE - warmth.fraction));
    add_bilinear(scratch->fine_counts[warmth.bin + 1], LEARNER_LUMA_BINS, tint, luma,
                 weight * warmth.fraction);
}

/* Bins a cell's luma relative to the object's, and relative to the four cells 2 cells away. */
static void accumulate_texture(const log_color *cell, int width, int32_t relative_luma,
                               uint32_t weight, shape_histogram counts) {
    int32_t horizontal_sum = cell[-2].luma + cell[2].luma;
    int32_t vertical_sum = cell[-2 * width].luma + cell[2 * width].luma;
    int32_t contrast =
        compress_value(cell->luma - (horizontal_sum + vertical_sum) / 4, LOG_ONE / 16);
    add_bilinear(counts, LEARNER_SHAPE_AXIS_BINS,
                 locate_bin(relative_luma, LOG_ONE / 2, SHAPE_CENTER, LEARNER_SHAPE_AXIS_BINS),
                 locate_bin(contrast, LOG_ONE, SHAPE_CENTER, LEARNER_SHAPE_AXIS_BINS), weight);
}

/* Bins the gradient magnitude, given the differences along both diagonals. A magnitude of at most
 * `noise_floor` counts as 0. */
static bin_position locate_gradient_bin(int32_t diagonal, int32_t antidiagonal, int32_t noise_floor,
                                        int32_t knee) {
    int32_t a = abs_int32(diagonal), b = abs_int32(antidiagonal);
    int32_t magnitude = a > b ? a + 3 * b / 8 : b + 3 * a / 8; /* hypot(a, b) within 7% */
    return locate_bin(compress_value(magnitude - noise_floor, knee), LOG_ONE * 5 / 6, 0,
                      LEARNER_SHAPE_AXIS_BINS);
}

/* Bins the gradients of luma and of warmth at a cell. Warmth has much more noise. */
static void accumulate_edges(const log_color *cell, int width, uint32_t weight,
                             shape_histogram counts) {
    const log_color *above = cell - width, *below = cell + width;
    bin_position luma =
        locate_gradient_bin(above[-1].luma - below[1].luma, below[-1].luma - above[1].luma,
                            LOG_ONE / 16, LOG_ONE * 3 / 32);
    bin_position warmth =
        locate_gradient_bin(above[-1].warmth - below[1].warmth, below[-1].warmth - above[1].warmth,
                            LOG_ONE / 4, LOG_ONE * 3 / 16);
    add_bilinear(counts, LEARNER_SHAPE_AXIS_BINS, luma, warmth, weight);
}

/* Bins a cell's position relative to the object's centroid and radius. */
static void accumulate_outline(int x, int y, const object_moments *object, uint32_t weight,
                               shape_histogram counts) {
    int32_t bin_width = 2 * object->radius / 3;
    add_bilinear(
        counts, LEARNER_SHAPE_AXIS_BINS,
        locate_bin(FRACTION_ONE * y - object->y, bin_width, SHAPE_CENTER, LEARNER_SHAPE_AXIS_BINS),
        locate_bin(FRACTION_ONE * x - object->x, bin_width, SHAPE_CENTER, LEARNER_SHAPE_AXIS_BINS),
        weight);
}

/* Shifts the fine warmth bins down by `step_count`, and merges them in pairs into `histogram`. */
static void simulate_illuminant(histogram_scratch *scratch, int step_count,
                                uint8_t histogram[LEARNER_COLOR_BINS]) {
    memset(scratch->relit_counts, 0, sizeof scratch->relit_counts);
    for (int fine_bin = 0; fine_bin < FINE_WARMTH_BINS; fine_bin++) {
        int shifted_bin = clamp_int32(fine_bin - LEARNER_ILLUMINANT_STEPS - step_count, 0,
                                      2 * LEARNER_WARMTH_BINS - 2);
        for (int i = 0; i < LEARNER_TINT_BINS * LEARNER_LUMA_BINS; i++) {
            scratch->relit_counts[shifted_bin / 2][i] += scratch->fine_counts[fine_bin][i] / 2;
            scratch->relit_counts[(shifted_bin + 1) / 2][i] +=
                scratch->fine_counts[fine_bin][i] / 2;
        }
    }
    normalize_histogram((const uint32_t *)scratch->relit_counts, LEARNER_COLOR_BINS, 255,
                        histogram);
}

void learner_compute_histograms(const cell_image *image, histogram_scratch *scratch,
                                learner_features *features) {
    enum { TEXTURE, EDGES, OUTLINE, SHAPE_COUNT };
    enum { BIN_COUNT = LEARNER_SHAPE_AXIS_BINS * LEARNER_SHAPE_AXIS_BINS };
    /* The outline has less weight, because it changes with the viewpoint. */
    static const uint32_t NORMS[SHAPE_COUNT] = {255, 255, 100};
    shape_histogram shapes[SHAPE_COUNT] = {{0}};
    object_moments object = compute_moments(image);
    memset(scratch->fine_counts, 0, sizeof scratch->fine_counts);
    for (int y = 0, i = 0; y < image->height; y++) {
        for (int x = 0; x < image->width; x++, i++) {
            uint32_t weight = image->weights[i];
            if (!weight) continue;
            const log_color *cell = &image->cells[i];
            int32_t relative_luma = cell->luma - object.luma;
            accumulate_color(*cell, relative_luma, weight, scratch);
            accumulate_texture(cell, image->width, relative_luma, weight, shapes[TEXTURE]);
            accumulate_edges(cell, image->width, weight, shapes[EDGES]);
            accumulate_outline(x, y, &object, weight, shapes[OUTLINE]);
        }
    }

    for (int i = 0; i < SHAPE_COUNT; i++) {
        normalize_histogram(shapes[i], BIN_COUNT, NORMS[i],
                            features->example.shape_histograms + i * BIN_COUNT);
    }
    for (int i = 0; i < LEARNER_ILLUMINANT_COUNT; i++) {
        simulate_illuminant(scratch, i - LEARNER_ILLUMINANT_STEPS, features->relit_histograms[i]);
    }
    memcpy(features->example.color_histogram, features->relit_histograms[LEARNER_ILLUMINANT_STEPS],
           LEARNER_COLOR_BINS);
    int32_t warmth = image->background.warmth * LEARNER_ILLUMINANT_SUBSTEPS / WARMTH_STEP;
    features->example.background_warmth = (uint8_t)clamp_int32(128 + warmth, 0, 255);
}
