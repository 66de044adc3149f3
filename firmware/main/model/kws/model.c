/* Generated from models/kws/. Do not edit: run `make headers` or `dvc repro`. */
#include "model.h"

#include "model_weights.h"

/* Runs the layers that are scheduled at `tick`, which counts input columns. */
static void run_layers(const tinyml_kernels *kernels, int8_t *arena, const int8_t *input,
                       int8_t *output, int32_t tick) {
    (void)kernels, (void)tick;
    /* input: 134 x 1 x 40 */
    tinyml_run_copy(&copy_0, input, arena, tick);
    /* backbone.stem: 66 x 1 x 96 */
    if (tick >= 3 && tick % 2 == 1) kernels->conv(&conv_1, arena, (tick - 3) / 2);
    /* backbone.block1.expand.time: 62 x 1 x 96 */
    if (tick >= 11 && tick % 2 == 1) kernels->depthwise(&depthwise_2, arena, (tick - 11) / 2);
    /* backbone.block1.expand.mix: 62 x 1 x 288 */
    if (tick >= 11 && tick % 2 == 1) kernels->conv(&conv_3, arena, (tick - 11) / 2);
    /* backbone.block1.project: 62 x 1 x 96 */
    if (tick >= 11 && tick % 2 == 1) kernels->conv(&conv_4, arena, (tick - 11) / 2);
    /* backbone.block1.add: 62 x 1 x 96 */
    if (tick >= 11 && tick % 2 == 1) kernels->add(&add_5, arena, (tick - 11) / 2);
    /* backbone.block2.expand.time: 58 x 1 x 96 */
    if (tick >= 19 && tick % 2 == 1) kernels->depthwise(&depthwise_6, arena, (tick - 19) / 2);
    /* backbone.block2.expand.mix: 58 x 1 x 288 */
    if (tick >= 19 && tick % 2 == 1) kernels->conv(&conv_7, arena, (tick - 19) / 2);
    /* backbone.block2.project: 58 x 1 x 96 */
    if (tick >= 19 && tick % 2 == 1) kernels->conv(&conv_8, arena, (tick - 19) / 2);
    /* backbone.block2.add: 58 x 1 x 96 */
    if (tick >= 19 && tick % 2 == 1) kernels->add(&add_9, arena, (tick - 19) / 2);
    /* backbone.block3.expand.time: 54 x 1 x 96 */
    if (tick >= 27 && tick % 2 == 1) kernels->depthwise(&depthwise_10, arena, (tick - 27) / 2);
    /* backbone.block3.expand.mix: 54 x 1 x 288 */
    if (tick >= 27 && tick % 2 == 1) kernels->conv(&conv_11, arena, (tick - 27) / 2);
    /* backbone.block3.project: 54 x 1 x 96 */
    if (tick >= 27 && tick % 2 == 1) kernels->conv(&conv_12, arena, (tick - 27) / 2);
    /* backbone.block3.add: 54 x 1 x 96 */
    if (tick >= 27 && tick % 2 == 1) kernels->add(&add_13, arena, (tick - 27) / 2);
    /* backbone.block4.expand.time: 50 x 1 x 96 */
    if (tick >= 35 && tick % 2 == 1) kernels->depthwise(&depthwise_14, arena, (tick - 35) / 2);
    /* backbone.block4.expand.mix: 50 x 1 x 288 */
    if (tick >= 35 && tick % 2 == 1) kernels->conv(&conv_15, arena, (tick - 35) / 2);
    /* backbone.block4.project: 50 x 1 x 96 */
    if (tick >= 35 && tick % 2 == 1) kernels->conv(&conv_16, arena, (tick - 35) / 2);
    /* backbone.block4.add: 50 x 1 x 96 */
    if (tick >= 35 && tick % 2 == 1) kernels->add(&add_17, arena, (tick - 35) / 2);
    /* backbone.block5.expand.time: 46 x 1 x 96 */
    if (tick >= 43 && tick % 2 == 1) kernels->depthwise(&depthwise_18, arena, (tick - 43) / 2);
    /* backbone.block5.expand.mix: 46 x 1 x 288 */
    if (tick >= 43 && tick % 2 == 1) kernels->conv(&conv_19, arena, (tick - 43) / 2);
    /* backbone.block5.project: 46 x 1 x 96 */
    if (tick >= 43 && tick % 2 == 1) kernels->conv(&conv_20, arena, (tick - 43) / 2);
    /* backbone.block5.add: 46 x 1 x 96 */
    if (tick >= 43 && tick % 2 == 1) kernels->add(&add_21, arena, (tick - 43) / 2);
    /* backbone.block6.expand.time: 42 x 1 x 96 */
    if (tick >= 51 && tick % 2 == 1) kernels->depthwise(&depthwise_22, arena, (tick - 51) / 2);
    /* backbone.block6.expand.mix: 42 x 1 x 288 */
    if (tick >= 51 && tick % 2 == 1) kernels->conv(&conv_23, arena, (tick - 51) / 2);
    /* backbone.block6.project: 42 x 1 x 96 */
    if (tick >= 51 && tick % 2 == 1) kernels->conv(&conv_24, arena, (tick - 51) / 2);
    /* backbone.block6.add: 42 x 1 x 96 */
    if (tick >= 51 && tick % 2 == 1) kernels->add(&add_25, arena, (tick - 51) / 2);
    /* backbone.embedding: 42 x 1 x 64 */
    if (tick >= 51 && tick % 2 == 1) kernels->conv(&conv_26, arena, (tick - 51) / 2);
    /* head.states.first: 21 x 1 x 48 */
    if (tick >= 53 && tick % 4 == 1) kernels->conv(&conv_27, arena, (tick - 53) / 4);
    /* head.states.others.0.best: 18 x 1 x 48 */
    if (tick >= 65 && tick % 4 == 1) kernels->max_pool(&pool_28, arena, (tick - 65) / 4);
    /* head.states.others.0.score: 21 x 1 x 48 */
    if (tick >= 53 && tick % 4 == 1) kernels->conv(&conv_29, arena, (tick - 53) / 4);
    /* head.states.others.0.add: 18 x 1 x 48 */
    if (tick >= 65 && tick % 4 == 1) kernels->add(&add_30, arena, (tick - 65) / 4);
    /* head.states.others.1.best: 15 x 1 x 48 */
    if (tick >= 77 && tick % 4 == 1) kernels->max_pool(&pool_31, arena, (tick - 77) / 4);
    /* head.states.others.1.score: 21 x 1 x 48 */
    if (tick >= 53 && tick % 4 == 1) kernels->conv(&conv_32, arena, (tick - 53) / 4);
    /* head.states.others.1.add: 15 x 1 x 48 */
    if (tick >= 77 && tick % 4 == 1) kernels->add(&add_33, arena, (tick - 77) / 4);
    /* head.states.others.2.best: 12 x 1 x 48 */
    if (tick >= 89 && tick % 4 == 1) kernels->max_pool(&pool_34, arena, (tick - 89) / 4);
    /* head.states.others.2.score: 21 x 1 x 48 */
    if (tick >= 53 && tick % 4 == 1) kernels->conv(&conv_35, arena, (tick - 53) / 4);
    /* head.states.others.2.add: 12 x 1 x 48 */
    if (tick >= 89 && tick % 4 == 1) kernels->add(&add_36, arena, (tick - 89) / 4);
    /* head.states.others.3.best: 9 x 1 x 48 */
    if (tick >= 101 && tick % 4 == 1) kernels->max_pool(&pool_37, arena, (tick - 101) / 4);
    /* head.states.others.3.score: 21 x 1 x 48 */
    if (tick >= 53 && tick % 4 == 1) kernels->conv(&conv_38, arena, (tick - 53) / 4);
    /* head.states.others.3.add: 9 x 1 x 48 */
    if (tick >= 101 && tick % 4 == 1) kernels->add(&add_39, arena, (tick - 101) / 4);
    /* head.states.others.4.best: 6 x 1 x 48 */
    if (tick >= 113 && tick % 4 == 1) kernels->max_pool(&pool_40, arena, (tick - 113) / 4);
    /* head.states.others.4.score: 21 x 1 x 48 */
    if (tick >= 53 && tick % 4 == 1) kernels->conv(&conv_41, arena, (tick - 53) / 4);
    /* head.states.others.4.add: 6 x 1 x 48 */
    if (tick >= 113 && tick % 4 == 1) kernels->add(&add_42, arena, (tick - 113) / 4);
    /* head.mix: 6 x 1 x 48 */
    if (tick >= 113 && tick % 4 == 1) kernels->conv(&conv_43, arena, (tick - 113) / 4);
    /* head.pool: 1 x 1 x 48 */
    if (tick >= 133 && tick % 4 == 1) kernels->max_pool(&pool_44, arena, (tick - 133) / 4);
    /* head.logits: 1 x 1 x 4 */
    if (tick >= 133 && tick % 4 == 1) kernels->dot(&conv_45, arena, (tick - 133) / 4);
    /* output: 1 x 1 x 4 */
    if (tick >= 133 && tick % 4 == 1) tinyml_run_copy(&copy_46, arena, output, (tick - 133) / 4);
}

/* The ring buffers, for the golden checksums. */
static const tinyml_tensor tensors[] = {
    {"input", 6048, 4, 48, 1, 40, 40},
    {"backbone.stem", 1152, 5, 96, 1, 96, 96},
    {"backbone.block1.expand.time", 7328, 1, 96, 1, 96, 96},
    {"backbone.block1.expand.mix", 4032, 1, 288, 1, 288, 288},
    {"backbone.block1.project", 7424, 1, 96, 1, 96, 96},
    {"backbone.block1.add", 1632, 5, 96, 1, 96, 96},
    {"backbone.block2.expand.time", 7520, 1, 96, 1, 96, 96},
    {"backbone.block2.expand.mix", 4320, 1, 288, 1, 288, 288},
    {"backbone.block2.project", 7616, 1, 96, 1, 96, 96},
    {"backbone.block2.add", 2112, 5, 96, 1, 96, 96},
    {"backbone.block3.expand.time", 7712, 1, 96, 1, 96, 96},
    {"backbone.block3.expand.mix", 4608, 1, 288, 1, 288, 288},
    {"backbone.block3.project", 7808, 1, 96, 1, 96, 96},
    {"backbone.block3.add", 2592, 5, 96, 1, 96, 96},
    {"backbone.block4.expand.time", 7904, 1, 96, 1, 96, 96},
    {"backbone.block4.expand.mix", 4896, 1, 288, 1, 288, 288},
    {"backbone.block4.project", 8000, 1, 96, 1, 96, 96},
    {"backbone.block4.add", 3072, 5, 96, 1, 96, 96},
    {"backbone.block5.expand.time", 8096, 1, 96, 1, 96, 96},
    {"backbone.block5.expand.mix", 5184, 1, 288, 1, 288, 288},
    {"backbone.block5.project", 8192, 1, 96, 1, 96, 96},
    {"backbone.block5.add", 3552, 5, 96, 1, 96, 96},
    {"backbone.block6.expand.time", 8288, 1, 96, 1, 96, 96},
    {"backbone.block6.expand.mix", 5472, 1, 288, 1, 288, 288},
    {"backbone.block6.project", 8384, 1, 96, 1, 96, 96},
    {"backbone.block6.add", 8480, 1, 96, 1, 96, 96},
    {"backbone.embedding", 7200, 2, 64, 1, 64, 64},
    {"head.states.first", 6240, 4, 48, 1, 48, 48},
    {"head.states.others.0.best", 8576, 1, 48, 1, 48, 48},
    {"head.states.others.0.score", 8624, 1, 48, 1, 48, 48},
    {"head.states.others.0.add", 6432, 4, 48, 1, 48, 48},
    {"head.states.others.1.best", 8672, 1, 48, 1, 48, 48},
    {"head.states.others.1.score", 8720, 1, 48, 1, 48, 48},
    {"head.states.others.1.add", 6624, 4, 48, 1, 48, 48},
    {"head.states.others.2.best", 8768, 1, 48, 1, 48, 48},
    {"head.states.others.2.score", 8816, 1, 48, 1, 48, 48},
    {"head.states.others.2.add", 6816, 4, 48, 1, 48, 48},
    {"head.states.others.3.best", 8864, 1, 48, 1, 48, 48},
    {"head.states.others.3.score", 8912, 1, 48, 1, 48, 48},
    {"head.states.others.3.add", 7008, 4, 48, 1, 48, 48},
    {"head.states.others.4.best", 8960, 1, 48, 1, 48, 48},
    {"head.states.others.4.score", 9008, 1, 48, 1, 48, 48},
    {"head.states.others.4.add", 9056, 1, 48, 1, 48, 48},
    {"head.mix", 5760, 6, 48, 1, 48, 48},
    {"head.pool", 9104, 1, 48, 1, 48, 48},
    {"head.logits", 9152, 1, 16, 1, 16, 4},
};

const tinyml_model kws_model = {
    .run = run_layers,
    .feature_count = 40,
    .output_count = 4,
    .window_length = 134,
    .stride = 4,
    .cycle_length = 240,
    .input_zero_point = -128,
    .tensors = tensors,
    .tensor_count = 46,
};
