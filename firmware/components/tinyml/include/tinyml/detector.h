/* Converts samples to events by running the front end, the model and the decision rule.
 *
 * Each task's generated task.h declares a state type and NAME_start(), which returns its detector.
 * There is no heap allocation and no global state, so several detectors can run concurrently. */
#ifndef TINYML_DETECTOR_H
#define TINYML_DETECTOR_H

#include <stddef.h>

#include "tinyml/anomaly.h"
#include "tinyml/baseline.h"
#include "tinyml/channel_frontend.h"
#include "tinyml/decision.h"
#include "tinyml/frontend.h"
#include "tinyml/ring_buffer.h"
#include "tinyml/sensor.h"
#include "tinyml/stream.h"
#include "tinyml/windowed_frontend.h"

/* TINYML_TASK_SYMBOL(kws, start) is kws_start. `task` may itself be a macro. */
#define TINYML_TASK_SYMBOL(task, suffix) TINYML_CONCATENATE(task, suffix)
#define TINYML_CONCATENATE(task, suffix) task##_##suffix

typedef struct {
    const char *name;
    const char *const *labels; /* [class_count + 1]: the classes, then "anomaly" */
    tinyml_sensor sensor;
    const tinyml_channel *channels; /* [channel_count]; NULL for audio */
    uint16_t channel_count;         /* less than `sensor.channels` for an IMU with no gyroscope */
    uint32_t frame_length, hop_length; /* in samples */
    void (*compute_features)(bool use_simd, int32_t *state, const int16_t *frame, int8_t *column);
    const tinyml_model *model;
    int32_t labeled_window_length;       /* the model's window minus its context, in columns */
    uint16_t anomaly_feature_count;      /* 0 if the task can have no anomaly score */
    tinyml_anomaly_source anomaly_source;
    const tinyml_anomaly_model *anomaly; /* or NULL */
    uint32_t feature_digest;             /* to which a baseline applies */
    float value_offset, value_step;      /* scale a regression's output; otherwise both are 0 */
    tinyml_rule rule;
    uint16_t tail_column_count;       /* columns of the zero point that follow a signal's end */
    const uint32_t *golden_checksums; /* see golden.h */
    /* Per step, as modelled for the ESP32-S3's SIMD kernels. The self-test prints them. */
    uint32_t predicted_instructions, predicted_stall_cycles;
} tinyml_task;

/* Times refer to the center of the labeled window, where a sound is detected best. */
typedef struct {
    const char *label;
    int64_t start_ms, end_ms;
    int32_t score; /* 0 to TINYML_SCORE_ONE */
    bool ended;    /* each event is reported twice: when it opens, and when it has ended */
    uint8_t label_index; /* in the task's `labels` */
} tinyml_event;

typedef struct tinyml_detector tinyml_detector;
struct tinyml_detector {
    /* The caller sets these three, and each may be NULL. `on_frame` receives a frame's `column`
     * [feature_count], and `logits` [class_count] if the frame completes a step or else NULL. */
    void (*on_event)(void *context, const tinyml_event *event);
    void (*on_frame)(const tinyml_detector *detector, const int8_t *column, const int8_t *logits);
    void *context;

    const tinyml_task *task;
    int16_t *frame; /* [frame_length][channels] */
    int32_t *frontend_state;
    int8_t *column; /* [feature_count] */
    tinyml_stream stream;
    tinyml_ring_buffer feature_window; /* for the anomaly score; its data may be NULL */
    tinyml_decision_state decision;
    int16_t *anomaly_features; /* [anomaly_feature_count] */
    int32_t *anomaly_sums;     /* [anomaly_feature_count], from which the features are computed */
    uint32_t anomaly_distance;
    tinyml_learner *learner;      /* NULL unless the task detects only anomalies */
    size_t buffered_sample_count; /* in `frame` */
    int64_t sample_count;         /* since the start */
    int64_t step_count;           /* since the start */
};

/* Processes `samples` [sample_count][channels]. The results do not depend on how a signal is split
 * into calls, but blocks that are aligned to TINYML_LANES are copied faster. */
void tinyml_listen(tinyml_detector *detector, const int16_t *samples, size_t sample_count);

/* Flushes the detector at the end of a signal, so that a sound at the very end is detected and the
 * open event ends. Audio that is shorter than one frame is padded with silence. */
void tinyml_finish(tinyml_detector *detector);

/* Ends and reports the open event, if there is one, without flushing the detector. */
void tinyml_end_event(tinyml_detector *detector);

/* Converts `readings` [channel_count], in their channels' units, to `sample` [sensor.channels].
 * Each is rounded to the nearest step, and clamped to its limit. NaN gives 0. */
void tinyml_convert_readings(const tinyml_task *task, const float *readings, int16_t *sample);

/* Writes a regression's latest prediction to `value`. Returns false until there is one. */
bool tinyml_get_value(const tinyml_detector *detector, float *value);

/* ---- For a detector that has a `learner` ---- */

/* Starts to learn a baseline from the samples that follow. No event opens until
 * tinyml_finish_learner(), after which a complete baseline replaces the task's anomaly model. */
void tinyml_start_learning(tinyml_detector *detector);

/* Replaces the task's anomaly model with a stored copy of `learner->baseline`, which needs no
 * alignment. Returns false, and restores the task's model, unless it is valid for this task. */
bool tinyml_load_baseline(tinyml_detector *detector, const void *bytes, size_t byte_count);

#endif
