/* Generated from models/birds/. Do not edit: run `make headers` or `dvc repro`. */
#include "model.h"

#include "model_weights.h"

/* Runs the layers that are scheduled at `tick`, which counts input columns. */
static void run_layers(const tinyml_kernels *kernels, int8_t *arena, const int8_t *input,
                       int8_t *output, int32_t tick) {
    (void)kernels, (void)tick;
    /* input: 142 x 64 x 1 */
    tinyml_run_copy(&copy_0, input, arena, tick);
    /* backbone.stem.conv1: 70 x 30 x 16 */
    if (tick >= 3 && tick % 2 == 1) kernels->conv(&conv_1, arena, (tick - 3) / 2);
    /* backbone.stem.conv2: 34 x 28 x 32 */
    if (tick >= 9 && tick % 4 == 1) kernels->conv(&conv_2, arena, (tick - 9) / 4);
    /* backbone.stem.pool2: 34 x 14 x 32 */
    if (tick >= 9 && tick % 4 == 1) kernels->max_pool(&pool_3, arena, (tick - 9) / 4);
    /* backbone.stem.conv3: 16 x 12 x 64 */
    if (tick >= 21 && tick % 8 == 5) kernels->conv(&conv_4, arena, (tick - 21) / 8);
    /* backbone.stem.conv4: 14 x 10 x 96 */
    if (tick >= 37 && tick % 8 == 5) kernels->conv(&conv_5, arena, (tick - 37) / 8);
    /* backbone.stem.pool4: 14 x 5 x 96 */
    if (tick >= 37 && tick % 8 == 5) kernels->max_pool(&pool_6, arena, (tick - 37) / 8);
    /* backbone.stem.mix: 14 x 1 x 128 */
    if (tick >= 37 && tick % 8 == 5) kernels->conv(&conv_7, arena, (tick - 37) / 8);
    /* backbone.block1.expand.time: 10 x 1 x 128 */
    if (tick >= 69 && tick % 8 == 5) kernels->depthwise(&depthwise_8, arena, (tick - 69) / 8);
    /* backbone.block1.expand.mix: 10 x 1 x 256 */
    if (tick >= 69 && tick % 8 == 5) kernels->conv(&conv_9, arena, (tick - 69) / 8);
    /* backbone.block1.project: 10 x 1 x 128 */
    if (tick >= 69 && tick % 8 == 5) kernels->conv(&conv_10, arena, (tick - 69) / 8);
    /* backbone.block1.add: 10 x 1 x 128 */
    if (tick >= 69 && tick % 8 == 5) kernels->add(&add_11, arena, (tick - 69) / 8);
    /* backbone.expand: 10 x 1 x 384 */
    if (tick >= 69 && tick % 8 == 5) kernels->conv(&conv_12, arena, (tick - 69) / 8);
    /* backbone.pool: 1 x 1 x 384 */
    if (tick >= 141 && tick % 8 == 5) kernels->max_pool(&pool_13, arena, (tick - 141) / 8);
    /* backbone.embedding: 1 x 1 x 192 */
    if (tick >= 141 && tick % 8 == 5) kernels->conv(&conv_14, arena, (tick - 141) / 8);
    /* logits: 1 x 1 x 7 */
    if (tick >= 141 && tick % 8 == 5) kernels->dot(&conv_15, arena, (tick - 141) / 8);
    /* output: 1 x 1 x 7 */
    if (tick >= 141 && tick % 8 == 5) tinyml_run_copy(&copy_16, arena, output, (tick - 141) / 8);
}

/* The ring buffers, for the golden checksums. */
static const tinyml_tensor tensors[] = {
    {"input", 18400, 4, 64, 64, 1, 1},
    {"backbone.stem.conv1", 11328, 4, 480, 30, 16, 16},
    {"backbone.stem.conv2", 16000, 1, 896, 28, 32, 32},
    {"backbone.stem.pool2", 13248, 4, 448, 14, 32, 32},
    {"backbone.stem.conv3", 9024, 3, 768, 12, 64, 64},
    {"backbone.stem.conv4", 15040, 1, 960, 10, 96, 96},
    {"backbone.stem.pool4", 17536, 1, 480, 5, 96, 96},
    {"backbone.stem.mix", 16896, 5, 128, 1, 128, 128},
    {"backbone.block1.expand.time", 19104, 1, 128, 1, 128, 128},
    {"backbone.block1.expand.mix", 18656, 1, 256, 1, 256, 256},
    {"backbone.block1.project", 19232, 1, 128, 1, 128, 128},
    {"backbone.block1.add", 19360, 1, 128, 1, 128, 128},
    {"backbone.expand", 5184, 10, 384, 1, 384, 384},
    {"backbone.pool", 18016, 1, 384, 1, 384, 384},
    {"backbone.embedding", 18912, 1, 192, 1, 192, 192},
    {"logits", 19488, 1, 16, 1, 16, 7},
};

const tinyml_model birds_model = {
    .run = run_layers,
    .feature_count = 64,
    .output_count = 7,
    .window_length = 142,
    .stride = 8,
    .cycle_length = 480,
    .input_zero_point = -64,
    .tensors = tensors,
    .tensor_count = 16,
};
