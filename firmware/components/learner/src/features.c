#include "feature_stages.h"

struct learner_scratch {
    cell_image image;
    union {
        segmentation_scratch segmentation;
        histogram_scratch histograms;
    } stage;
};

const uint32_t learner_scratch_bytes = sizeof(learner_scratch);

void learner_extract_features(const learner_frame *frame, learner_scratch *scratch,
                              learner_features *features) {
    learner_downsample_frame(frame, &scratch->image);
    learner_segment_object(&scratch->image, &scratch->stage.segmentation);
    learner_recover_highlights(&scratch->image);
    learner_compute_histograms(&scratch->image, &scratch->stage.histograms, features);
    learner_compute_color_grid(frame, features->example.color_grid);
}
