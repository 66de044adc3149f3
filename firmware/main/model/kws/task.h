/* Generated from models/kws/. Do not edit: run `make headers` or `dvc repro`. */
#ifndef KWS_TASK_H
#define KWS_TASK_H

#include "model.h"
#include "model_meta.h"
#include "tinyml/detector.h"

typedef struct {
    int32_t arena[KWS_ARENA_BYTES / 4] TINYML_ALIGNED;
    tinyml_detector detector;
    int32_t frontend_state[TINYML_MEL_WORDS(512, 40)] TINYML_ALIGNED;
    int16_t frame[KWS_FRAME * KWS_CHANNELS] TINYML_ALIGNED;
    int8_t column[KWS_FEATURES], logits[4];
} kws_state;

extern const tinyml_task kws_task;

/* Initializes or resets `state`, and returns the detector inside it. `state` must not be moved
 * afterwards. `kernels` is &tinyml_portable or &tinyml_vector. */
tinyml_detector *kws_start(kws_state *state, const tinyml_kernels *kernels);

#endif
