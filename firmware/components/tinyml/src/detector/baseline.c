#include "tinyml/baseline.h"

#include <string.h>

#include "tinyml/fixed_point.h"

#define DISJOINT_OFFSET 2 /* exemplars whose indices differ by this much share no samples */
#define MIN_DEVIATION 16  /* one int8 step of a feature */
#define MIN_THRESHOLD (3 * TINYML_DISTANCE_ONE)
#define MAX_DISTANCE (1u << 30)
/* The threshold is a multiple of a percentile of the exemplars' distances from one another. The
 * highest distances are those of changes between regimes. */
#define THRESHOLD_PERCENTILE 90
#define THRESHOLD_MARGIN_PERCENT 140

static int get_exemplar_offset(const tinyml_baseline *baseline, int index) {
    return (1 + index) * baseline->feature_count;
}

void tinyml_start_learner(tinyml_learner *learner, uint32_t feature_digest, int feature_count,
                          int window_steps) {
    memset(learner, 0, sizeof *learner);
    learner->baseline.format = TINYML_BASELINE_FORMAT;
    learner->baseline.feature_digest = feature_digest;
    learner->baseline.feature_count = (uint16_t)feature_count;
    learner->interval_steps = (uint32_t)(window_steps + DISJOINT_OFFSET - 1) / DISJOINT_OFFSET;
    learner->countdown_steps = (uint32_t)window_steps; /* until no earlier sample is in a window */
}

void tinyml_update_learner(tinyml_learner *learner, const int16_t *features) {
    tinyml_baseline *baseline = &learner->baseline;
    if (--learner->countdown_steps) return;
    size_t exemplar_bytes = baseline->feature_count * sizeof *features;
    int capacity = TINYML_BASELINE_VALUES / baseline->feature_count - 1;
    if (baseline->exemplar_count == (clamp_int32(capacity, 0, TINYML_MAX_EXEMPLARS) & ~1)) {
        baseline->exemplar_count /= 2;
        learner->interval_steps *= 2;
        for (int i = 1; i < baseline->exemplar_count; i++) {
            memcpy(baseline->values + get_exemplar_offset(baseline, i),
                   baseline->values + get_exemplar_offset(baseline, 2 * i), exemplar_bytes);
        }
    }
    memcpy(baseline->values + get_exemplar_offset(baseline, baseline->exemplar_count++), features,
           exemplar_bytes);
    learner->countdown_steps = learner->interval_steps;
}

/* A feature's deviation is its mean change between disjoint exemplars. Unlike its variance, that
 * excludes most of the difference between regimes. */
static void fit_scales(tinyml_baseline *baseline) {
    int pair_count = baseline->exemplar_count - DISJOINT_OFFSET, width = baseline->feature_count;
    for (int feature = 0; feature < width; feature++) {
        const int16_t *value = baseline->values + width + feature;
        int32_t sum = 0;
        for (int i = 0; i < pair_count; i++, value += width) {
            sum += abs_int32(value[DISJOINT_OFFSET * width] - *value);
        }
        int32_t deviation = clamp_int32(sum / pair_count, MIN_DEVIATION, INT32_MAX);
        baseline->values[feature] = (int16_t)((1 << 14) / deviation);
    }
}

/* Returns the distance to the nearest exemplar from index `start` up to `end`, if there is one. */
static uint32_t find_nearest_distance(const tinyml_baseline *baseline, int start, int end,
                                      const int16_t *features) {
    if (start >= end) return MAX_DISTANCE;
    tinyml_anomaly_model model = {
        .centroids = baseline->values + get_exemplar_offset(baseline, start),
        .scales = baseline->values,
        .cluster_count = (uint16_t)(end - start),
        .feature_count = baseline->feature_count,
    };
    return tinyml_compute_anomaly_distance(&model, features);
}

static uint32_t fit_threshold(const tinyml_baseline *baseline) {
    uint32_t distances[TINYML_MAX_EXEMPLARS]; /* in ascending order */
    int count = baseline->exemplar_count;
    for (int i = 0; i < count; i++) {
        const int16_t *features = baseline->values + get_exemplar_offset(baseline, i);
        uint32_t earlier = find_nearest_distance(baseline, 0, i + 1 - DISJOINT_OFFSET, features);
        uint32_t later = find_nearest_distance(baseline, i + DISJOINT_OFFSET, count, features);
        uint32_t distance = earlier < later ? earlier : later;
        int rank = i;
        for (; rank && distances[rank - 1] > distance; rank--) distances[rank] = distances[rank - 1];
        distances[rank] = distance;
    }
    uint32_t percentile = distances[count * THRESHOLD_PERCENTILE / 100];
    uint32_t threshold = percentile * THRESHOLD_MARGIN_PERCENT / 100;
    return threshold > MIN_THRESHOLD ? threshold : MIN_THRESHOLD;
}

static uint32_t compute_checksum(const tinyml_baseline *baseline) {
    uint32_t checksum = 0;
    for (size_t i = sizeof baseline->checksum; i < sizeof *baseline; i++) {
        hash_value(&checksum, ((const uint8_t *)baseline)[i]);
    }
    return checksum;
}

bool tinyml_finish_learner(tinyml_learner *learner) {
    tinyml_baseline *baseline = &learner->baseline;
    bool was_learning = learner->interval_steps;
    learner->interval_steps = 0;
    if (!was_learning || baseline->exemplar_count < TINYML_MIN_EXEMPLARS) return false;
    fit_scales(baseline);
    baseline->threshold = fit_threshold(baseline);
    baseline->checksum = compute_checksum(baseline);
    return true;
}

bool tinyml_is_valid_baseline(const tinyml_baseline *baseline, uint32_t feature_digest) {
    int64_t value_count = (int64_t)(baseline->exemplar_count + 1) * baseline->feature_count;
    return baseline->format == TINYML_BASELINE_FORMAT && baseline->threshold &&
           baseline->feature_digest == feature_digest && value_count <= TINYML_BASELINE_VALUES &&
           baseline->checksum == compute_checksum(baseline);
}

uint32_t tinyml_compute_baseline_distance(const tinyml_baseline *baseline, const int16_t *features,
                                          uint32_t threshold) {
    uint64_t distance = find_nearest_distance(baseline, 0, baseline->exemplar_count, features);
    distance = distance * threshold / baseline->threshold;
    return distance < MAX_DISTANCE ? (uint32_t)distance : MAX_DISTANCE;
}
