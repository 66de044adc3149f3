/* Generated from models/kws/. Do not edit: run `make headers` or `dvc repro`. */
/* The checksums that the host computed: see tinyml/golden.h. Only task.c includes this file. */

static const uint32_t golden_checksums[] = {
    0x040573b4, /* front end */
    0x9c1747eb, /* network */
    0x0337c300, /* decision rule */
    0x4466d449, /* input */
    0x26da30e2, /* backbone.stem */
    0x04eb4672, /* backbone.block1.expand.time */
    0xaf68c54a, /* backbone.block1.expand.mix */
    0x99dd27d9, /* backbone.block1.project */
    0xa7425596, /* backbone.block1.add */
    0x4c3ce8f5, /* backbone.block2.expand.time */
    0x204ee2e3, /* backbone.block2.expand.mix */
    0xab0b1aa9, /* backbone.block2.project */
    0x205663ea, /* backbone.block2.add */
    0xedc5ddfd, /* backbone.block3.expand.time */
    0x694137fb, /* backbone.block3.expand.mix */
    0x49257c0e, /* backbone.block3.project */
    0xe6f52d9d, /* backbone.block3.add */
    0x6c9b0091, /* backbone.block4.expand.time */
    0x69587672, /* backbone.block4.expand.mix */
    0x04c0670e, /* backbone.block4.project */
    0x1021b2a8, /* backbone.block4.add */
    0xb2c7cbcf, /* backbone.block5.expand.time */
    0x374b8b26, /* backbone.block5.expand.mix */
    0x73e9d4a1, /* backbone.block5.project */
    0x93a546ef, /* backbone.block5.add */
    0xced92a2a, /* backbone.block6.expand.time */
    0x011cea5a, /* backbone.block6.expand.mix */
    0x782e81de, /* backbone.block6.project */
    0xa684b7ba, /* backbone.block6.add */
    0xd9272345, /* backbone.embedding */
    0xb4f5f46c, /* head.states.first */
    0x73be03f8, /* head.states.others.0.best */
    0xc26256b5, /* head.states.others.0.score */
    0x14fd16b5, /* head.states.others.0.add */
    0x52c79971, /* head.states.others.1.best */
    0x425f8aca, /* head.states.others.1.score */
    0xfdc3fc92, /* head.states.others.1.add */
    0x0146fde3, /* head.states.others.2.best */
    0x45b474b1, /* head.states.others.2.score */
    0x3076b927, /* head.states.others.2.add */
    0xbe844d68, /* head.states.others.3.best */
    0x378e7674, /* head.states.others.3.score */
    0x948a7491, /* head.states.others.3.add */
    0x2a3987ee, /* head.states.others.4.best */
    0x269295e6, /* head.states.others.4.score */
    0xf42a5ebb, /* head.states.others.4.add */
    0x98502e1f, /* head.mix */
    0xfe17cc4b, /* head.pool */
    0x9c1747eb, /* head.logits */
};

/* The modelled cost of a step on the ESP32-S3. */
#define PREDICTED_INSTRUCTIONS 186221u
#define PREDICTED_STALL_CYCLES 6532800u
