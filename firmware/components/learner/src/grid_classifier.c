/* The baseline classifier: k-nearest neighbors on color grids, with k = 3. */
#include "distance.h"
#include "learner/classifier.h"

#define NEIGHBOR_COUNT 3
#define THRESHOLD 90000

learner_prediction learner_classify_by_grid(const learner_object *objects, int32_t object_count,
                                            const learner_features *features) {
    learner_prediction neighbors[NEIGHBOR_COUNT]; /* nearest first */
    for (int i = 0; i < NEIGHBOR_COUNT; i++) {
        neighbors[i] = (learner_prediction){-1, UINT32_MAX, THRESHOLD};
    }

    for (int32_t object = 0; object < object_count; object++) {
        for (int32_t n = 0; n < objects[object].example_count; n++) {
            const uint8_t *grid = objects[object].examples[n].color_grid;
            learner_prediction candidate = {
                object,
                compute_squared_distance(features->example.color_grid, grid, LEARNER_GRID_BYTES),
                THRESHOLD,
            };
            for (int i = NEIGHBOR_COUNT - 1; i >= 0 && candidate.distance < neighbors[i].distance;
                 i--) {
                if (i + 1 < NEIGHBOR_COUNT) neighbors[i + 1] = neighbors[i];
                neighbors[i] = candidate;
            }
        }
    }
    bool others_agree =
        neighbors[1].object_index >= 0 && neighbors[1].object_index == neighbors[2].object_index;
    if (others_agree) neighbors[0].object_index = neighbors[1].object_index;
    return neighbors[0];
}
