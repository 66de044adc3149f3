/* Anomaly score: the distance from a window of features to the nearest cluster of training data.
 *
 * A classifier's score uses the front end's features and not the network's, because the network
 * has learned to ignore whatever does not separate the known classes. */
#ifndef TINYML_ANOMALY_H
#define TINYML_ANOMALY_H

#include "tinyml/ring_buffer.h"

#define TINYML_DISTANCE_ONE 256 /* one standard deviation */

/* What a window's anomaly features are. All are in Q4. */
typedef enum {
    TINYML_MAGNITUDES, /* each front-end feature's mean absolute value and absolute difference */
    TINYML_MEANS,      /* each front-end feature's mean */
    TINYML_OUTPUTS     /* the network's outputs, in a task that has no classes */
} tinyml_anomaly_source;

/* Clusters of normal data. Either each has a whitening matrix, or all share `scales`.
 * Every standard deviation is at least 16, which keeps a whitened feature within 32 bits. */
typedef struct {
    const int16_t *centroids;          /* [clusters][features], Q4 */
    const int16_t *whitening_matrices; /* [clusters][rows of a lower triangle], Q14; or NULL */
    const int16_t *scales;             /* [features], Q14; used if there are no matrices */
    uint16_t cluster_count, feature_count;
} tinyml_anomaly_model;

/* Appends `column` [column_bytes] to `window`, and updates the running `sums`, of which each column
 * byte has two for TINYML_MAGNITUDES and otherwise one. Both must be zero before the first call. */
void tinyml_update_anomaly_window(tinyml_anomaly_source source, tinyml_ring_buffer *window,
                                  int32_t *sums, const int8_t *column);

/* Converts the window's `sums` [feature_count] to `features` [feature_count]. */
void tinyml_compute_anomaly_features(const tinyml_ring_buffer *window, const int32_t *sums,
                                     int feature_count, int16_t *features);

/* Returns the distance from `features` [feature_count] to the nearest cluster, in standard
 * deviations times TINYML_DISTANCE_ONE. */
uint32_t tinyml_compute_anomaly_distance(const tinyml_anomaly_model *model,
                                         const int16_t *features);

#endif
