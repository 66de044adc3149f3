/* Generated from models/birds/. Do not edit: run `make headers` or `dvc repro`. */
#include "task.h"

#include <string.h>

#include "frontend_tables.h"
#include "golden_vectors.h"

static const char *const labels[] = {BIRDS_LABELS, "anomaly"};
static const int32_t thresholds[] = {BIRDS_THRESHOLDS};

const tinyml_task birds_task = {
    .name = "birds",
    .labels = labels,
    .sensor = BIRDS_SENSOR,
    .frame_length = BIRDS_FRAME,
    .hop_length = BIRDS_HOP,
    .compute_features = compute_features,
    .model = &birds_model,
    .labeled_window_length = BIRDS_LABELED_WINDOW,
    .anomaly_feature_count = 0,
    .anomaly = NULL,
    .rule = {
        .thresholds = thresholds,
        .class_count = 7,
        .target_count = 6,
        .inverse_temperature = 6270,
        .smoothing_steps = 5,
        .hangover_steps = 12,
        .warmup_steps = 0,
        .anomaly_threshold = 0,
        .anomaly_min_steps = 0,
        .min_votes = 1,
        .vote_window_steps = 1,
    },
    .tail_column_count = 142,
    .golden_checksums = golden_checksums,
    .predicted_instructions = PREDICTED_INSTRUCTIONS,
    .predicted_stall_cycles = PREDICTED_STALL_CYCLES,
};

tinyml_detector *birds_start(birds_state *state, const tinyml_kernels *kernels) {
    memset(state, 0, sizeof *state);
    tinyml_detector *detector = &state->detector;
    detector->task = &birds_task;
    detector->frame = state->frame;
    detector->frontend_state = state->frontend_state;
    detector->column = state->column;
    detector->stream = (tinyml_stream){
        &birds_model, kernels, (int8_t *)state->arena, state->column, state->logits, 0,
    };
    tinyml_stream_start(&detector->stream);
    return detector;
}
