/* Generated from models/motion/. Do not edit: run `make headers` or `dvc repro`. */
#ifndef MOTION_TASK_H
#define MOTION_TASK_H

#include "model.h"
#include "model_meta.h"
#include "tinyml/detector.h"

typedef struct {
    int32_t arena[MOTION_ARENA_BYTES / 4] TINYML_ALIGNED;
    tinyml_detector detector;
    int32_t frontend_state[TINYML_GRAVITY_WORDS];
    int16_t frame[MOTION_FRAME * MOTION_CHANNELS] TINYML_ALIGNED;
    int16_t anomaly_features[8];
    int32_t anomaly_sums[8];
    int8_t feature_window[MOTION_LABELED_WINDOW * MOTION_FEATURES];
    int8_t column[MOTION_FEATURES], logits[4];
} motion_state;

extern const tinyml_task motion_task;

/* Initializes or resets `state`, and returns the detector inside it. `state` must not be moved
 * afterwards. `kernels` is &tinyml_portable or &tinyml_vector. */
tinyml_detector *motion_start(motion_state *state, const tinyml_kernels *kernels);

#endif
