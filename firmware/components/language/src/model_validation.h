/* A checksum shows only that a model file is unmodified. This checks that it is safe to run. */
#ifndef LANGUAGE_MODEL_VALIDATION_H
#define LANGUAGE_MODEL_VALIDATION_H

#include <stdbool.h>

#include "model_format.h"

/* Returns whether each section lies within `file_bytes` and has the size that a step expects, each
 * offset points into its section, and no weight is so large that a logit could overflow. The rest
 * of the file must follow `header` in memory. */
bool model_is_valid(const model_header *header);

#endif
