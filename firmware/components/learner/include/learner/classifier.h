/* Nearest-neighbor classification of an image's features among the objects that a user taught. */
#ifndef LEARNER_CLASSIFIER_H
#define LEARNER_CLASSIFIER_H

#include <stdbool.h>

#include "learner/features.h"

#define LEARNER_MAX_EXAMPLES 200 /* per object */

/* The mean leave-one-out distances of an object's examples, in all histograms and the outline. */
typedef struct {
    uint32_t total, outline;
} learner_spread;

typedef struct {
    const learner_example *examples; /* [example_count] */
    int32_t example_count;           /* 0 to LEARNER_MAX_EXAMPLES */
    learner_spread spread;           /* of `examples`, from learner_compute_spread() */
} learner_object;

typedef struct {
    int32_t object_index;         /* of the nearest object, or -1 if there are no examples */
    uint32_t distance, threshold; /* in the classifier's units */
} learner_prediction;

/* A prediction that fails this test is reported as "not sure". */
static inline bool learner_is_confident(learner_prediction prediction) {
    return prediction.object_index >= 0 && prediction.distance <= prediction.threshold;
}

/* Returns the spread of `examples` [example_count], which is 0 for fewer than two. Its time is
 * quadratic in `example_count`, so cache the result until the examples change. */
learner_spread learner_compute_spread(const learner_example *examples, int32_t example_count);

/* Classifies `features` among `objects` [object_count]. */
typedef learner_prediction learner_classifier(const learner_object *objects, int32_t object_count,
                                              const learner_features *features);

/* Compares histograms. The threshold is the nearest object's, and no other object affects it. */
learner_classifier learner_classify_by_histograms;

/* The baseline: the three nearest color grids vote, and the threshold is a constant. */
learner_classifier learner_classify_by_grid;

#endif
