/* Extracts features from a camera frame, in integers, so every machine computes the same bytes.
 *
 * Colors have three logarithmic axes: luma is the mean of the channels, warmth is red over blue,
 * and tint is green over both. */
#ifndef LEARNER_FEATURES_H
#define LEARNER_FEATURES_H

#include <stdint.h>

#define LEARNER_SHORT_SIDE 240
#define LEARNER_LONG_SIDE 320
#define LEARNER_FRAME_BYTES (2 * LEARNER_SHORT_SIDE * LEARNER_LONG_SIDE)

/* Portrait or landscape. The shorter side is LEARNER_SHORT_SIDE pixels, and the longer side is at
 * most LEARNER_LONG_SIDE. */
typedef struct {
    const uint8_t *pixels; /* [height][width][2]: big-endian RGB565, as the camera outputs it */
    int width, height;
} learner_frame;

/* The number of bins along each axis of the histograms. */
enum {
    LEARNER_WARMTH_BINS = 11,
    LEARNER_TINT_BINS = 8,
    LEARNER_LUMA_BINS = 4,
    LEARNER_SHAPE_AXIS_BINS = 6
};

#define LEARNER_COLOR_BINS (LEARNER_WARMTH_BINS * LEARNER_TINT_BINS * LEARNER_LUMA_BINS)
#define LEARNER_SHAPE_BINS (3 * LEARNER_SHAPE_AXIS_BINS * LEARNER_SHAPE_AXIS_BINS)
#define LEARNER_GRID_BYTES (8 * 6 * 3)

/* Increment this with any change to an example's contents, so that saved examples are rejected. */
#define LEARNER_VERSION 1

/* Contains only bytes, so it is saved without serialization. A histogram stores the square roots of
 * its fractions, so the squared difference of two is their squared Hellinger distance. */
typedef struct {
    uint8_t color_histogram[LEARNER_COLOR_BINS];  /* of the object: [warmth][tint][luma] */
    uint8_t shape_histograms[LEARNER_SHAPE_BINS]; /* of its texture, its edges and its outline */
    uint8_t background_warmth;                    /* in illuminant substeps, plus 128 */
    uint8_t color_grid[LEARNER_GRID_BYTES];       /* for the baseline classifier */
} learner_example;

/* Illuminants are simulated for this many steps on each side of the observed one. A step is a 15%
 * change in the ratio of red to blue. */
#define LEARNER_ILLUMINANT_STEPS 4
#define LEARNER_ILLUMINANT_SUBSTEPS 8 /* per step */
#define LEARNER_ILLUMINANT_COUNT (2 * LEARNER_ILLUMINANT_STEPS + 1)

typedef struct {
    learner_example example;
    /* The color histogram under each illuminant, from the warmest to the coolest. */
    uint8_t relit_histograms[LEARNER_ILLUMINANT_COUNT][LEARNER_COLOR_BINS];
} learner_features;

typedef struct learner_scratch learner_scratch;
extern const uint32_t learner_scratch_bytes;

/* Writes the `features` of `frame`. `scratch` has learner_scratch_bytes, aligned as by malloc(). */
void learner_extract_features(const learner_frame *frame, learner_scratch *scratch,
                              learner_features *features);

#endif
