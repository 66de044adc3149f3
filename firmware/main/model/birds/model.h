/* Generated from models/birds/. Do not edit: run `make headers` or `dvc repro`. */
#ifndef BIRDS_MODEL_H
#define BIRDS_MODEL_H

#include "tinyml/stream.h"

#if TINYML_RUNTIME != 0x54411322
#error "This model was generated for another version of the runtime. Run `tinyml headers`."
#endif

#define BIRDS_ARENA_BYTES 19536

extern const tinyml_model birds_model;

#endif
