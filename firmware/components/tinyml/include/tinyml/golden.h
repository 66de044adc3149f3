/* A self-test that this machine computes the same bytes as the host.
 *
 * A synthetic signal runs through the whole detector, and every column of every layer is added to a
 * checksum. Both functions need a newly started detector, which must be restarted afterwards. */
#ifndef TINYML_GOLDEN_H
#define TINYML_GOLDEN_H

#include "tinyml/detector.h"

#define TINYML_MAX_TENSORS 96 /* more than any valid parameters produce */

/* Writes `checksums` [3 + tensor_count]: the front end's, the network's, the decision rule's, and
 * then each tensor's. */
void tinyml_compute_golden_checksums(tinyml_detector *detector, uint32_t *checksums);

/* Returns the name of the first stage or layer whose checksum differs from the task's
 * `golden_checksums`, or NULL if all match. */
const char *tinyml_golden_fault(tinyml_detector *detector);

#endif
