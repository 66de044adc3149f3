/* Exports what the learner defines only in its headers, for pipeline/camera/learner.py. */
#include "learner/classifier.h"

const uint32_t binding_features_bytes = sizeof(learner_features);
const uint32_t binding_example_bytes = sizeof(learner_example);

bool binding_is_confident(learner_prediction prediction) {
    return learner_is_confident(prediction);
}
