/* Temperature and top-p (nucleus) sampling. */
#ifndef LANGUAGE_SAMPLING_H
#define LANGUAGE_SAMPLING_H

#include "language.h"

/* Returns an index into `logits` [count], which it overwrites. Advances `params->seed`. */
int sampling_select_token(float *logits, int count, language_sampling_params *params);

#endif
