/* Generated from models/birds/. Do not edit: run `make headers` or `dvc repro`. */
/* The checksums that the host computed: see tinyml/golden.h. Only task.c includes this file. */

static const uint32_t golden_checksums[] = {
    0x864a4eef, /* front end */
    0xd70446d5, /* network */
    0x60ae1578, /* decision rule */
    0x3636e2fd, /* input */
    0xd79d409f, /* backbone.stem.conv1 */
    0xebdb57ea, /* backbone.stem.conv2 */
    0x8d9b046a, /* backbone.stem.pool2 */
    0x216a056f, /* backbone.stem.conv3 */
    0x4bf3fc1c, /* backbone.stem.conv4 */
    0x4c9b1794, /* backbone.stem.pool4 */
    0x24502567, /* backbone.stem.mix */
    0x71fb2f7a, /* backbone.block1.expand.time */
    0x7c106b7a, /* backbone.block1.expand.mix */
    0xe9c7f1c2, /* backbone.block1.project */
    0xad09cb98, /* backbone.block1.add */
    0x6af65b6d, /* backbone.expand */
    0x3b5eaa16, /* backbone.pool */
    0x88129fd3, /* backbone.embedding */
    0xd70446d5, /* logits */
};

/* The modelled cost of a step on the ESP32-S3. */
#define PREDICTED_INSTRUCTIONS 286664u
#define PREDICTED_STALL_CYCLES 3456480u
