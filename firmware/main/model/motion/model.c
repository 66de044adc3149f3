/* Generated from models/motion/. Do not edit: run `make headers` or `dvc repro`. */
#include "model.h"

#include "model_weights.h"

/* Runs the layers that are scheduled at `tick`, which counts input columns. */
static void run_layers(const tinyml_kernels *kernels, int8_t *arena, const int8_t *input,
                       int8_t *output, int32_t tick) {
    (void)kernels, (void)tick;
    /* input: 94 x 1 x 4 */
    tinyml_run_copy(&copy_0, input, arena, tick);
    /* stem: 46 x 1 x 16 */
    if (tick >= 3 && tick % 2 == 1) kernels->conv(&conv_1, arena, (tick - 3) / 2);
    /* halve1.time: 22 x 1 x 16 */
    if (tick >= 9 && tick % 4 == 1) kernels->depthwise(&depthwise_2, arena, (tick - 9) / 4);
    /* halve1.mix: 22 x 1 x 16 */
    if (tick >= 9 && tick % 4 == 1) kernels->conv(&conv_3, arena, (tick - 9) / 4);
    /* halve2.time: 10 x 1 x 16 */
    if (tick >= 21 && tick % 8 == 5) kernels->depthwise(&depthwise_4, arena, (tick - 21) / 8);
    /* halve2.mix: 10 x 1 x 16 */
    if (tick >= 21 && tick % 8 == 5) kernels->conv(&conv_5, arena, (tick - 21) / 8);
    /* block1.body.time: 8 x 1 x 16 */
    if (tick >= 37 && tick % 8 == 5) kernels->depthwise(&depthwise_6, arena, (tick - 37) / 8);
    /* block1.body.mix: 8 x 1 x 16 */
    if (tick >= 37 && tick % 8 == 5) kernels->conv(&conv_7, arena, (tick - 37) / 8);
    /* block1.add: 8 x 1 x 16 */
    if (tick >= 37 && tick % 8 == 5) kernels->add(&add_8, arena, (tick - 37) / 8);
    /* block2.body.time: 6 x 1 x 16 */
    if (tick >= 53 && tick % 8 == 5) kernels->depthwise(&depthwise_9, arena, (tick - 53) / 8);
    /* block2.body.mix: 6 x 1 x 16 */
    if (tick >= 53 && tick % 8 == 5) kernels->conv(&conv_10, arena, (tick - 53) / 8);
    /* block2.add: 6 x 1 x 16 */
    if (tick >= 53 && tick % 8 == 5) kernels->add(&add_11, arena, (tick - 53) / 8);
    /* pool: 1 x 1 x 16 */
    if (tick >= 93 && tick % 8 == 5) kernels->max_pool(&pool_12, arena, (tick - 93) / 8);
    /* logits: 1 x 1 x 4 */
    if (tick >= 93 && tick % 8 == 5) kernels->dot(&conv_13, arena, (tick - 93) / 8);
    /* output: 1 x 1 x 4 */
    if (tick >= 93 && tick % 8 == 5) tinyml_run_copy(&copy_14, arena, output, (tick - 93) / 8);
}

/* The ring buffers, for the golden checksums. */
static const tinyml_tensor tensors[] = {
    {"input", 224, 4, 16, 1, 4, 4},
    {"stem", 288, 4, 16, 1, 16, 16},
    {"halve1.time", 512, 1, 16, 1, 16, 16},
    {"halve1.mix", 352, 4, 16, 1, 16, 16},
    {"halve2.time", 528, 1, 16, 1, 16, 16},
    {"halve2.mix", 416, 3, 16, 1, 16, 16},
    {"block1.body.time", 544, 1, 16, 1, 16, 16},
    {"block1.body.mix", 560, 1, 16, 1, 16, 16},
    {"block1.add", 464, 3, 16, 1, 16, 16},
    {"block2.body.time", 576, 1, 16, 1, 16, 16},
    {"block2.body.mix", 592, 1, 16, 1, 16, 16},
    {"block2.add", 128, 6, 16, 1, 16, 16},
    {"pool", 608, 1, 16, 1, 16, 16},
    {"logits", 624, 1, 16, 1, 16, 4},
};

const tinyml_model motion_model = {
    .run = run_layers,
    .feature_count = 4,
    .output_count = 4,
    .window_length = 94,
    .stride = 8,
    .cycle_length = 96,
    .input_zero_point = 0,
    .tensors = tensors,
    .tensor_count = 14,
};
