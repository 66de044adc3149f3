/* Generated from models/motion/. Do not edit: run `make headers` or `dvc repro`. */
#ifndef MOTION_MODEL_H
#define MOTION_MODEL_H

#include "tinyml/stream.h"

#if TINYML_RUNTIME != 0x54411322
#error "This model was generated for another version of the runtime. Run `tinyml headers`."
#endif

#define MOTION_ARENA_BYTES 672

extern const tinyml_model motion_model;

#endif
