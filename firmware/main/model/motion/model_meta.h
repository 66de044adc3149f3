/* Generated from models/motion/. Do not edit: run `make headers` or `dvc repro`. */
#ifndef MOTION_MODEL_META_H
#define MOTION_MODEL_META_H

/* The sensor that the model was trained for. tinyml_sensor specifies the axis order and units. */
#define MOTION_CHANNELS 6
#define MOTION_RATE_HZ 50
#define MOTION_SENSOR {TINYML_IMU, MOTION_CHANNELS, MOTION_RATE_HZ, 8, 1000}

/* Every HOP samples, FRAME samples give a column of FEATURES. The model reads WINDOW columns,
 * and classifies the last LABELED_WINDOW of them. Any others are context. */
#define MOTION_FRAME 1
#define MOTION_HOP 1
#define MOTION_FEATURES 4
#define MOTION_WINDOW 94
#define MOTION_LABELED_WINDOW 94

/* The model outputs one logit per class. Only the first TARGETS classes give events. */
#define MOTION_CLASSES 4
#define MOTION_TARGETS 4
#define MOTION_LABELS "idle", "lift", "maritime", "terrestrial"
#define MOTION_THRESHOLDS 32768, 32768, 32768, 32768 /* out of TINYML_SCORE_ONE */

#endif
