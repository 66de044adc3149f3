/* Generated from models/kws/. Do not edit: run `make headers` or `dvc repro`. */
#include "task.h"

#include <string.h>

#include "frontend_tables.h"
#include "golden_vectors.h"

static const char *const labels[] = {KWS_LABELS, "anomaly"};
static const int32_t thresholds[] = {KWS_THRESHOLDS};

const tinyml_task kws_task = {
    .name = "kws",
    .labels = labels,
    .sensor = KWS_SENSOR,
    .frame_length = KWS_FRAME,
    .hop_length = KWS_HOP,
    .compute_features = compute_features,
    .model = &kws_model,
    .labeled_window_length = KWS_LABELED_WINDOW,
    .anomaly_feature_count = 0,
    .anomaly = NULL,
    .rule = {
        .thresholds = thresholds,
        .class_count = 4,
        .target_count = 2,
        .inverse_temperature = 9414,
        .smoothing_steps = 1,
        .hangover_steps = 2,
        .warmup_steps = 0,
        .anomaly_threshold = 0,
        .anomaly_min_steps = 0,
        .min_votes = 1,
        .vote_window_steps = 1,
    },
    .tail_column_count = 59,
    .golden_checksums = golden_checksums,
    .predicted_instructions = PREDICTED_INSTRUCTIONS,
    .predicted_stall_cycles = PREDICTED_STALL_CYCLES,
};

tinyml_detector *kws_start(kws_state *state, const tinyml_kernels *kernels) {
    memset(state, 0, sizeof *state);
    tinyml_detector *detector = &state->detector;
    detector->task = &kws_task;
    detector->frame = state->frame;
    detector->frontend_state = state->frontend_state;
    detector->column = state->column;
    detector->stream = (tinyml_stream){
        &kws_model, kernels, (int8_t *)state->arena, state->column, state->logits, 0,
    };
    tinyml_stream_start(&detector->stream);
    return detector;
}
