/* Generated from models/kws/. Do not edit: run `make headers` or `dvc repro`. */
#ifndef KWS_MODEL_META_H
#define KWS_MODEL_META_H

/* The sensor that the model was trained for. tinyml_sensor specifies the axis order and units. */
#define KWS_CHANNELS 1
#define KWS_RATE_HZ 16000
#define KWS_SENSOR {TINYML_MICROPHONE, KWS_CHANNELS, KWS_RATE_HZ, 0, 0}

/* Every HOP samples, FRAME samples give a column of FEATURES. The model reads WINDOW columns,
 * and classifies the last LABELED_WINDOW of them. Any others are context. */
#define KWS_FRAME 512
#define KWS_HOP 320
#define KWS_FEATURES 40
#define KWS_WINDOW 134
#define KWS_LABELED_WINDOW 59

/* The model outputs one logit per class. Only the first TARGETS classes give events. */
#define KWS_CLASSES 4
#define KWS_TARGETS 2
#define KWS_LABELS "yes", "no", "unknown", "noise"
#define KWS_THRESHOLDS 65221, 65221 /* out of TINYML_SCORE_ONE */

#endif
