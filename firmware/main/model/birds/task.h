/* Generated from models/birds/. Do not edit: run `make headers` or `dvc repro`. */
#ifndef BIRDS_TASK_H
#define BIRDS_TASK_H

#include "model.h"
#include "model_meta.h"
#include "tinyml/detector.h"

typedef struct {
    int32_t arena[BIRDS_ARENA_BYTES / 4] TINYML_ALIGNED;
    tinyml_detector detector;
    int32_t frontend_state[TINYML_MEL_WORDS(512, 64)] TINYML_ALIGNED;
    int16_t frame[BIRDS_FRAME * BIRDS_CHANNELS] TINYML_ALIGNED;
    int8_t column[BIRDS_FEATURES], logits[7];
} birds_state;

extern const tinyml_task birds_task;

/* Initializes or resets `state`, and returns the detector inside it. `state` must not be moved
 * afterwards. `kernels` is &tinyml_portable or &tinyml_vector. */
tinyml_detector *birds_start(birds_state *state, const tinyml_kernels *kernels);

#endif
