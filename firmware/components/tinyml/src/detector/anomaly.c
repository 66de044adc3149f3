#include "tinyml/anomaly.h"

#include "tinyml/fixed_point.h"

void tinyml_update_anomaly_window(tinyml_anomaly_source source, tinyml_ring_buffer *window,
                                  int32_t *sums, const int8_t *column) {
    const int8_t *newest = tinyml_ring_get_column(window, 0);
    int8_t *oldest = tinyml_ring_push_column(window);
    const int8_t *next_oldest = tinyml_ring_get_column(window, window->column_count - 1);
    for (int i = 0, width = window->column_bytes; i < width; i++) {
        if (source == TINYML_MAGNITUDES) {
            *sums++ += abs_int32(column[i]) - abs_int32(oldest[i]);
            *sums++ += abs_int32(column[i] - newest[i]) - abs_int32(next_oldest[i] - oldest[i]);
        } else {
            *sums++ += column[i] - oldest[i];
        }
        oldest[i] = column[i];
    }
}

void tinyml_compute_anomaly_features(const tinyml_ring_buffer *window, const int32_t *sums,
                                     int feature_count, int16_t *features) {
    for (int i = 0; i < feature_count; i++) {
        features[i] = (int16_t)(16 * sums[i] / window->column_count);
    }
}

/* Converts `deviation` from Q14 standard deviations to distance units, and squares it. */
static inline uint64_t square_deviation(int32_t deviation) {
    deviation /= (1 << 14) / TINYML_DISTANCE_ONE;
    return (uint64_t)((int64_t)deviation * deviation);
}

static uint64_t sum_scaled_squares(const int16_t *scales, const int16_t *centroid,
                                   const int16_t *features, int count) {
    uint64_t sum = 0;
    for (int i = 0; i < count; i++) {
        sum += square_deviation(scales[i] * (features[i] - centroid[i]));
    }
    return sum;
}

static uint64_t sum_whitened_squares(const int16_t *matrix, const int16_t *centroid,
                                     const int16_t *features, int count) {
    uint64_t sum = 0;
    for (int row = 0; row < count; row++) {
        int32_t deviation = 0;
        for (int i = 0; i <= row; i++) deviation += *matrix++ * (features[i] - centroid[i]);
        sum += square_deviation(deviation);
    }
    return sum;
}

uint32_t tinyml_compute_anomaly_distance(const tinyml_anomaly_model *model,
                                         const int16_t *features) {
    int count = model->feature_count;
    uint64_t min_squared_distance = UINT64_MAX;
    for (int offset = 0; offset < model->cluster_count * count; offset += count) {
        const int16_t *centroid = model->centroids + offset;
        uint64_t squared_distance =
            model->whitening_matrices
                ? sum_whitened_squares(model->whitening_matrices + offset * (count + 1) / 2,
                                       centroid, features, count)
                : sum_scaled_squares(model->scales, centroid, features, count);
        if (squared_distance < min_squared_distance) min_squared_distance = squared_distance;
    }
    return sqrt_uint64(min_squared_distance);
}
