/* Generated from models/motion/. Do not edit: run `make headers` or `dvc repro`. */
/* The checksums that the host computed: see tinyml/golden.h. Only task.c includes this file. */

static const uint32_t golden_checksums[] = {
    0x5b3dfe69, /* front end */
    0x2fbfae6d, /* network */
    0xaa44de8a, /* decision rule */
    0xc4ce9c95, /* input */
    0xa47a899c, /* stem */
    0x190201b1, /* halve1.time */
    0x81f7330f, /* halve1.mix */
    0xcf39b178, /* halve2.time */
    0xa8af2684, /* halve2.mix */
    0x2bb292ad, /* block1.body.time */
    0x0a59f48e, /* block1.body.mix */
    0x433d214f, /* block1.add */
    0x51616cd4, /* block2.body.time */
    0x29e9d2e8, /* block2.body.mix */
    0x0ce4b113, /* block2.add */
    0x1b75ab4f, /* pool */
    0x2fbfae6d, /* logits */
};

/* The modelled cost of a step on the ESP32-S3. */
#define PREDICTED_INSTRUCTIONS 17063u
#define PREDICTED_STALL_CYCLES 0u
