/* Generated from models/birds/. Do not edit: run `make headers` or `dvc repro`. */
#ifndef BIRDS_MODEL_META_H
#define BIRDS_MODEL_META_H

/* The sensor that the model was trained for. tinyml_sensor specifies the axis order and units. */
#define BIRDS_CHANNELS 1
#define BIRDS_RATE_HZ 16000
#define BIRDS_SENSOR {TINYML_MICROPHONE, BIRDS_CHANNELS, BIRDS_RATE_HZ, 0, 0}

/* Every HOP samples, FRAME samples give a column of FEATURES. The model reads WINDOW columns,
 * and classifies the last LABELED_WINDOW of them. Any others are context. */
#define BIRDS_FRAME 512
#define BIRDS_HOP 320
#define BIRDS_FEATURES 64
#define BIRDS_WINDOW 142
#define BIRDS_LABELED_WINDOW 142

/* The model outputs one logit per class. Only the first TARGETS classes give events. */
#define BIRDS_CLASSES 7
#define BIRDS_TARGETS 6
#define BIRDS_LABELS "brown_tinamou", "cinereous_tinamou", "common_rock_thrush", "european_crested_tit", "great_tinamou", "red_rumped_swallow", "background"
#define BIRDS_THRESHOLDS 60911, 60911, 60911, 60911, 60911, 60911 /* out of TINYML_SCORE_ONE */

#endif
