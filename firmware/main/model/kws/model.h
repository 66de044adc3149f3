/* Generated from models/kws/. Do not edit: run `make headers` or `dvc repro`. */
#ifndef KWS_MODEL_H
#define KWS_MODEL_H

#include "tinyml/stream.h"

#if TINYML_RUNTIME != 0x54411322
#error "This model was generated for another version of the runtime. Run `tinyml headers`."
#endif

#define KWS_ARENA_BYTES 9200

extern const tinyml_model kws_model;

#endif
