/* Generated from models/motion/. Do not edit: run `make headers` or `dvc repro`. */
#include "task.h"

#include <string.h>

#include "frontend_tables.h"
#include "golden_vectors.h"

static const char *const labels[] = {MOTION_LABELS, "anomaly"};
static const int32_t thresholds[] = {MOTION_THRESHOLDS};

static const tinyml_channel channels[] = {
    {"acc_x", "g", 0.0f, 0.001f, 8000},
    {"acc_y", "g", 0.0f, 0.001f, 8000},
    {"acc_z", "g", 0.0f, 0.001f, 8000},
    {"gyro_x", "deg\057s", 0.0f, 0.1f, 10000},
    {"gyro_y", "deg\057s", 0.0f, 0.1f, 10000},
    {"gyro_z", "deg\057s", 0.0f, 0.1f, 10000},
};

static const int16_t centroids[] = {
    0, 0, 0, 0, 0, 0, 0, 0, 444, 68, 205, 42, 83, 40, 385, 48, 476, 131, 363, 67, 289, 118, 662,
    118, 95, 79, 314, 54, 174, 52, 181, 45
};
static const int16_t whitening_matrices[] = {
    1024, 0, 1024, 0, 0, 1024, 0, 0, -1, 1024, 0, 0, 0, 0, 1024, 0, 0, 0, 0, 0, 1024, 0, -1, -2, -2,
    0, 0, 1022, 0, 0, -1, -1, 0, 0, -4, 1023, 126, -149, 948, -33, -10, 562, -56, -36, -61, 946,
    -88, -58, -52, 6, 693, -50, -21, 10, -2, -65, 951, -276, -102, -53, 14, -113, -70, 598, -89,
    -47, -22, -36, 13, -18, 6, 988, 135, -180, 797, -26, -96, 484, -67, -129, -32, 884, 17, 35,
    -160, -34, 277, 28, -165, -164, -177, -8, 625, -19, 98, -103, -46, -42, -432, 375, 13, -74, -10,
    -15, -3, -81, -69, 830, 385, -567, 688, -326, -134, 226, -41, -21, -27, 905, 6, 165, -260, -102,
    428, -112, 48, -7, -95, -66, 769, -135, 15, -60, -116, -172, -391, 476, -56, -72, -36, -57, 17,
    -40, -58, 973
};
static const tinyml_anomaly_model anomaly = {
    .centroids = centroids,
    .whitening_matrices = whitening_matrices,
    .cluster_count = 4,
    .feature_count = 8,
};

const tinyml_task motion_task = {
    .name = "motion",
    .labels = labels,
    .sensor = MOTION_SENSOR,
    .channels = channels,
    .channel_count = 6,
    .frame_length = MOTION_FRAME,
    .hop_length = MOTION_HOP,
    .compute_features = compute_features,
    .model = &motion_model,
    .labeled_window_length = MOTION_LABELED_WINDOW,
    .anomaly_feature_count = 8,
    .anomaly_source = TINYML_MAGNITUDES,
    .anomaly = &anomaly,
    .rule = {
        .thresholds = thresholds,
        .class_count = 4,
        .target_count = 4,
        .inverse_temperature = 3496,
        .smoothing_steps = 6,
        .hangover_steps = 6,
        .warmup_steps = 11,
        .anomaly_threshold = 1916,
        .anomaly_min_steps = 13,
        .min_votes = 1,
        .vote_window_steps = 1,
    },
    .tail_column_count = 0,
    .golden_checksums = golden_checksums,
    .predicted_instructions = PREDICTED_INSTRUCTIONS,
    .predicted_stall_cycles = PREDICTED_STALL_CYCLES,
};

tinyml_detector *motion_start(motion_state *state, const tinyml_kernels *kernels) {
    memset(state, 0, sizeof *state);
    tinyml_detector *detector = &state->detector;
    detector->task = &motion_task;
    detector->frame = state->frame;
    detector->frontend_state = state->frontend_state;
    detector->column = state->column;
    detector->stream = (tinyml_stream){
        &motion_model, kernels, (int8_t *)state->arena, state->column, state->logits, 0,
    };
    detector->anomaly_features = state->anomaly_features;
    detector->anomaly_sums = state->anomaly_sums;
    detector->feature_window =
        (tinyml_ring_buffer){state->feature_window, MOTION_FEATURES, MOTION_LABELED_WINDOW, 0};
    tinyml_stream_start(&detector->stream);
    return detector;
}
