/* Classifies by the nearest example's histograms, allowing for a change of illuminant. */
#include <string.h>

#include "distance.h"
#include "learner/classifier.h"
#include "tinyml/fixed_point.h"

#define SQUARED_NORM (255 * 255) /* of a histogram */

/* The distance that each step of an illuminant change adds. */
#define STEP_PENALTY (SQUARED_NORM / 8)

/* The terms of the threshold. The base covers variation that one session's examples do not show:
 * noise, and small changes of position and lighting. */
#define BASE_MARGIN (SQUARED_NORM / 5)
#define SAMPLING_MARGIN (SQUARED_NORM / 10) /* divided by the example count */
#define SPREAD_DIVISOR 4
#define RELIGHTING_MARGIN (SQUARED_NORM * 8 / 100) /* at a change of RELIGHTING_SUBSTEPS or more */
#define RELIGHTING_SUBSTEPS (3 * LEARNER_ILLUMINANT_SUBSTEPS)

/* An outline distance beyond OUTLINE_TOLERANCE times the outline's spread is penalized. */
#define OUTLINE_TOLERANCE 8
#define OUTLINE_WEIGHT 8
#define MAX_OUTLINE_PENALTY (SQUARED_NORM / 10)

#define OUTLINE_BINS (LEARNER_SHAPE_AXIS_BINS * LEARNER_SHAPE_AXIS_BINS)
#define OUTLINE_OFFSET (LEARNER_SHAPE_BINS - OUTLINE_BINS) /* the last of the shape histograms */

static uint32_t compute_example_distance(const learner_example *a, const learner_example *b) {
    return compute_squared_distance(a->color_histogram, b->color_histogram, LEARNER_COLOR_BINS) +
           compute_squared_distance(a->shape_histograms, b->shape_histograms, LEARNER_SHAPE_BINS);
}

/* The simulated illuminants are one step apart, so the first half step has no penalty. */
static uint32_t compute_penalty(int32_t substeps) {
    int32_t excess = abs_int32(substeps) - LEARNER_ILLUMINANT_SUBSTEPS / 2;
    return excess > 0 ? (uint32_t)excess * STEP_PENALTY / LEARNER_ILLUMINANT_SUBSTEPS : 0;
}

/* Returns the distance under the best-fitting illuminant. Two hypotheses have no penalty: the
 * illuminant is unchanged, whatever the background; or the background is unchanged, and so its
 * warmth measures the illuminant's change. */
static uint32_t compute_query_distance(const learner_features *query,
                                       const learner_example *example) {
    int32_t background_change = query->example.background_warmth - example->background_warmth;
    uint32_t min_distance = UINT32_MAX;
    for (int i = 0; i < LEARNER_ILLUMINANT_COUNT; i++) {
        int32_t change = (i - LEARNER_ILLUMINANT_STEPS) * LEARNER_ILLUMINANT_SUBSTEPS;
        uint32_t penalty =
            min_uint32(compute_penalty(change), compute_penalty(change - background_change));
        if (penalty >= STEP_PENALTY) continue; /* leaves three illuminants per hypothesis */
        uint32_t color_distance = compute_squared_distance(
            query->relit_histograms[i], example->color_histogram, LEARNER_COLOR_BINS);
        min_distance = min_uint32(min_distance, penalty + color_distance);
    }
    return min_distance + compute_squared_distance(query->example.shape_histograms,
                                                   example->shape_histograms, LEARNER_SHAPE_BINS);
}

/* Returns the distance from a point to a line segment, given its distances to the nearer and the
 * farther endpoint and the segment's length. All four are squared. */
static uint32_t compute_segment_distance(uint32_t to_nearer, uint32_t to_farther, uint32_t length) {
    if (to_farther >= to_nearer + length) return to_nearer;
    uint64_t projection = to_nearer + length - to_farther;
    return to_nearer - min_uint32(to_nearer, (uint32_t)(projection * projection / (4 * length)));
}

static int32_t find_nearest_index(const uint32_t *distances, int32_t count) {
    int32_t nearest = 0;
    for (int32_t n = 1; n < count; n++) {
        if (distances[n] < distances[nearest]) nearest = n;
    }
    return nearest;
}

/* Returns the distance to the nearest segment from the nearest example to another, since a pose
 * between two examples lies near that segment. `distances` [count] are to each example, or
 * UINT32_MAX to exclude one. */
static uint32_t compute_object_distance(const learner_example *examples, int32_t count,
                                        const uint32_t *distances) {
    int32_t nearest = find_nearest_index(distances, count);
    uint32_t min_distance = distances[nearest];
    for (int32_t n = 0; n < count; n++) {
        uint32_t length = compute_example_distance(&examples[nearest], &examples[n]);
        min_distance = min_uint32(
            min_distance, compute_segment_distance(distances[nearest], distances[n], length));
    }
    return min_distance;
}

/* Returns the distance from the outline of `query` to the nearest outline of `examples` [count],
 * excluding `query` itself. */
static uint32_t compute_outline_distance(const learner_example *examples, int32_t count,
                                         const learner_example *query) {
    uint32_t min_distance = UINT32_MAX;
    for (const learner_example *example = examples; example < examples + count; example++) {
        if (example == query) continue;
        uint32_t distance =
            compute_squared_distance(query->shape_histograms + OUTLINE_OFFSET,
                                     example->shape_histograms + OUTLINE_OFFSET, OUTLINE_BINS);
        min_distance = min_uint32(min_distance, distance);
    }
    return min_distance;
}

learner_spread learner_compute_spread(const learner_example *examples, int32_t example_count) {
    if (example_count < 2) return (learner_spread){0, 0};
    uint32_t distances[LEARNER_MAX_EXAMPLES], total = 0, outline = 0;
    for (int32_t held_out = 0; held_out < example_count; held_out++) {
        for (int32_t n = 0; n < example_count; n++) {
            distances[n] = compute_example_distance(&examples[held_out], &examples[n]);
        }
        distances[held_out] = UINT32_MAX;
        total += compute_object_distance(examples, example_count, distances);
        outline += compute_outline_distance(examples, example_count, &examples[held_out]);
    }
    return (learner_spread){total / (uint32_t)example_count, outline / (uint32_t)example_count};
}

/* The outline has little weight in the distance, because it usually changes with the viewpoint. For
 * an object whose outline does not, such as an apple, it is what excludes a pear of its color. */
static uint32_t compute_outline_penalty(const learner_object *object,
                                        const learner_example *query) {
    uint32_t distance = compute_outline_distance(object->examples, object->example_count, query);
    uint32_t tolerance = OUTLINE_TOLERANCE * object->spread.outline;
    if (object->example_count < 2 || distance <= tolerance) return 0;
    return min_uint32(OUTLINE_WEIGHT * (distance - tolerance), MAX_OUTLINE_PENALTY);
}

/* The simulated illuminants are approximate, so the threshold grows with `background_change`, the
 * change of warmth in substeps since the nearest example. */
static uint32_t compute_threshold(const learner_object *object, int32_t background_change) {
    uint32_t substeps = min_uint32((uint32_t)abs_int32(background_change), RELIGHTING_SUBSTEPS);
    return BASE_MARGIN + SAMPLING_MARGIN / (uint32_t)object->example_count +
           object->spread.total / SPREAD_DIVISOR +
           RELIGHTING_MARGIN * substeps / RELIGHTING_SUBSTEPS;
}

learner_prediction learner_classify_by_histograms(const learner_object *objects,
                                                  int32_t object_count,
                                                  const learner_features *features) {
    learner_prediction best = {-1, UINT32_MAX, 0};
    uint32_t distances[LEARNER_MAX_EXAMPLES], best_distances[LEARNER_MAX_EXAMPLES];
    int32_t background_change = 0;
    for (int32_t i = 0; i < object_count; i++) {
        const learner_object *object = &objects[i];
        if (!object->example_count) continue;
        for (int32_t n = 0; n < object->example_count; n++) {
            distances[n] = compute_query_distance(features, &object->examples[n]);
        }
        int32_t nearest = find_nearest_index(distances, object->example_count);
        if (distances[nearest] >= best.distance) continue;
        best.object_index = i, best.distance = distances[nearest];
        background_change =
            features->example.background_warmth - object->examples[nearest].background_warmth;
        memcpy(best_distances, distances, (size_t)object->example_count * sizeof *distances);
    }
    if (best.object_index < 0) return best;
    const learner_object *object = &objects[best.object_index];
    best.distance =
        compute_object_distance(object->examples, object->example_count, best_distances) +
        compute_outline_penalty(object, &features->example);
    best.threshold = compute_threshold(object, background_change);
    return best;
}
