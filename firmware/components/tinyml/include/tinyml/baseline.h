/* A baseline: what is normal for one machine, learned on the device.
 *
 * Learning keeps evenly spaced windows, the exemplars, however long it lasts. The anomaly score is
 * then the distance to the nearest exemplar, so each regime that was seen is normal. */
#ifndef TINYML_BASELINE_H
#define TINYML_BASELINE_H

#include <stdbool.h>
#include <stddef.h>

#include "tinyml/anomaly.h"

#define TINYML_BASELINE_FORMAT 1
#define TINYML_BASELINE_VALUES 4096
#define TINYML_MIN_EXEMPLARS 16 /* they are at least half a window apart */
#define TINYML_MAX_EXEMPLARS 128

/* The stored format: these bytes, little-endian. Zeros mean that there is no baseline. */
typedef struct {
    uint32_t checksum; /* of the other members */
    uint32_t format;
    uint32_t feature_digest; /* of the sensor, front end and window that it applies to */
    uint32_t threshold;      /* a distance; 0 until learning has finished */
    uint16_t feature_count, exemplar_count;
    /* Each feature's inverse deviation in Q14, then the exemplars [exemplar_count][features]. */
    int16_t values[TINYML_BASELINE_VALUES];
} tinyml_baseline;

/* Must be zero-initialized. */
typedef struct {
    tinyml_baseline baseline;
    uint32_t interval_steps; /* between exemplars; 0 unless it is learning */
    uint32_t countdown_steps;
} tinyml_learner;

/* Discards any baseline, and starts to learn. `window_steps` is the length of a window. */
void tinyml_start_learner(tinyml_learner *learner, uint32_t feature_digest, int feature_count,
                          int window_steps);

/* Takes one step's anomaly `features`. Requires that it is learning. */
void tinyml_update_learner(tinyml_learner *learner, const int16_t *features);

/* Stops learning, and returns whether there were enough exemplars to complete the baseline. */
bool tinyml_finish_learner(tinyml_learner *learner);

/* Returns whether `baseline` is complete, intact and for features with this digest. */
bool tinyml_is_valid_baseline(const tinyml_baseline *baseline, uint32_t feature_digest);

/* Returns the distance from `features` to a complete `baseline`, scaled so that the baseline's
 * threshold maps to `threshold`. */
uint32_t tinyml_compute_baseline_distance(const tinyml_baseline *baseline, const int16_t *features,
                                          uint32_t threshold);

#endif
