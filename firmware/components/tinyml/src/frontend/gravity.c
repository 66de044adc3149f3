/* The gravity front end, which decomposes IMU samples relative to the direction of gravity. */
#include "tinyml/fixed_point.h"
#include "tinyml/frontend.h"

#define MEAN_ONE 4096 /* running means are Q12 */
#define MOTION_ONE 16 /* samples minus their running means are Q4 */
#define UNIT_BITS 14  /* unit vectors are Q14 */

static int64_t compute_dot_product(const int32_t *a, const int32_t *b) {
    return (int64_t)a[0] * b[0] + (int64_t)a[1] * b[1] + (int64_t)a[2] * b[2];
}

/* Both operands of the division are first reduced to 16 bits, so that it fits 32 bits. Adding 1 to
 * the length prevents a division by zero in free fall. */
static void normalize_vector(const int32_t *vector, int32_t *unit_vector) {
    uint32_t length = sqrt_uint64((uint64_t)compute_dot_product(vector, vector)) + 1;
    int shift = clamp_int32(16 - __builtin_clz(length), 0, 16);
    for (int i = 0; i < 3; i++) {
        unit_vector[i] = (vector[i] >> shift) * (1 << UNIT_BITS) / (int32_t)(length >> shift);
    }
}

/* Writes two features: the component of `motion` along the unit vector `up`, and the magnitude of
 * the perpendicular component. */
static void decompose_motion(const int32_t *motion, const int32_t *up, int32_t knee,
                             int8_t *features) {
    int32_t parallel = (int32_t)(compute_dot_product(motion, up) >> UNIT_BITS), perpendicular[3];
    for (int i = 0; i < 3; i++) {
        perpendicular[i] = motion[i] - (int32_t)((int64_t)parallel * up[i] >> UNIT_BITS);
    }
    features[0] = compress_feature(parallel, knee * MOTION_ONE);
    features[1] = compress_feature(
        (int32_t)sqrt_uint64((uint64_t)compute_dot_product(perpendicular, perpendicular)),
        knee * MOTION_ONE);
}

void tinyml_compute_gravity_features(const tinyml_gravity_config *config, int32_t *state,
                                     const int16_t *sample, int8_t *column) {
    int32_t count = increment_saturating(state, config->time_constant_frames);
    int32_t *means = state + 1, motion[6], up[3];
    for (int i = 0; i < 6; i++) {
        update_running_mean(&means[i], sample[i] * MEAN_ONE, count);
        motion[i] = (sample[i] * MEAN_ONE - means[i]) / (MEAN_ONE / MOTION_ONE);
    }
    normalize_vector(means, up);
    decompose_motion(motion, up, config->acc_knee, column);
    decompose_motion(motion + 3, up, config->gyro_knee, column + 2);
    if (!config->include_orientation) return;
    for (int i = 0; i < 3; i++) {
        column[4 + i] = compress_feature(motion[i], config->acc_knee * MOTION_ONE);
        column[7 + i] = compress_feature(motion[3 + i], config->gyro_knee * MOTION_ONE);
        column[10 + i] = quantize_feature(up[i], 0); /* read as Q12, `up` has length 4 */
    }
}
