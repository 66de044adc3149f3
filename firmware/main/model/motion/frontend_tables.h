/* Generated from models/motion/. Do not edit: run `make headers` or `dvc repro`. */
/* The front end's constants. Only task.c includes this file. */

static const tinyml_gravity_config frontend_config = {
    .acc_knee = 100,
    .gyro_knee = 150,
    .time_constant_frames = 100,
    .include_orientation = 0,
};

static void compute_features(bool use_simd, int32_t *state, const int16_t *frame, int8_t *column) {
    (void)use_simd;
    tinyml_compute_gravity_features(&frontend_config, state, frame, column);
}
