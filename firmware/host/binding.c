/* One task's detector as a shared library, for pipeline/runtime/bindings.py.
 *
 * The caller owns the detector's state, so one loaded library can serve several detectors. It feeds
 * a detector by calling tinyml_listen() and tinyml_finish(), which the library also exports. */
#include <string.h>

#include "task.h"
#include "tinyml/golden.h"

extern const tinyml_kernels tinyml_host; /* components/tinyml/host/kernels_host.c */

typedef void event_handler(void *context, const tinyml_event *event);

/* The outputs of binding_trace_signal(). Each pointer advances as its array is filled. */
typedef struct {
    int8_t *columns, *logits;
    int16_t *anomaly_features;
    uint32_t *distances;
} trace_outputs;

static const tinyml_task *const task = &TINYML_TASK_SYMBOL(TINYML_TASK, task);

static void record_frame(const tinyml_detector *detector, const int8_t *column,
                         const int8_t *logits) {
    trace_outputs *outputs = detector->context;
    memcpy(outputs->columns, column, task->model->feature_count);
    outputs->columns += task->model->feature_count;
    if (!logits) return;
    memcpy(outputs->logits, logits, task->model->output_count);
    outputs->logits += task->model->output_count;
    for (int i = 0; i < task->anomaly_feature_count; i++) {
        *outputs->anomaly_features++ = detector->anomaly_features[i];
    }
    *outputs->distances++ = detector->anomaly_distance;
}

int binding_get_state_bytes(void) { return (int)sizeof(TINYML_TASK_SYMBOL(TINYML_TASK, state)); }

const tinyml_sensor *binding_get_sensor(void) { return &task->sensor; }

/* Returns NULL past the last channel. */
const tinyml_channel *binding_get_channel(int index) {
    return index < task->channel_count ? &task->channels[index] : NULL;
}

/* Writes the offset and the step of a regression's output. */
void binding_get_value_scale(float scale[2]) {
    scale[0] = task->value_offset;
    scale[1] = task->value_step;
}

int binding_get_baseline_bytes(void) { return (int)sizeof(tinyml_baseline); }

/* Finishes learning, and returns the baseline, or NULL if the signal was too short. */
const tinyml_baseline *binding_finish_learning(tinyml_detector *detector) {
    return tinyml_finish_learner(detector->learner) ? &detector->learner->baseline : NULL;
}

const tinyml_rule *binding_get_rule(void) { return &task->rule; }

/* `index` is 0 to class_count inclusive. The last label is that of an anomaly. */
const char *binding_get_label(int index) { return task->labels[index]; }

/* Writes the frame and hop lengths in samples, then the stride and labeled window in columns. */
void binding_get_framing(uint32_t framing[4]) {
    framing[0] = task->frame_length;
    framing[1] = task->hop_length;
    framing[2] = (uint32_t)task->model->stride;
    framing[3] = (uint32_t)task->labeled_window_length;
}

/* Starts or restarts a detector in `state`, which has binding_get_state_bytes() bytes, is aligned
 * to TINYML_LANES, and must not move afterwards. `kernels_index` is a Kernels of bindings.py. */
tinyml_detector *binding_start_detector(void *state, int kernels_index) {
    const tinyml_kernels *kernels[] = {&tinyml_host, &tinyml_portable, &tinyml_vector};
    return TINYML_TASK_SYMBOL(TINYML_TASK, start)(state, kernels[kernels_index]);
}

void binding_set_event_handler(tinyml_detector *detector, event_handler *on_event) {
    detector->on_event = on_event;
}

/* Writes `checksums` as tinyml_compute_golden_checksums() does, and returns their count. */
int binding_compute_golden_checksums(tinyml_detector *detector, uint32_t *checksums) {
    tinyml_compute_golden_checksums(detector, checksums);
    return task->model->tensor_count + 3;
}

/* Writes the dimensions of a trace of `sample_count` samples: the numbers of frames, features,
 * steps, outputs and anomaly features. */
void binding_get_trace_shape(size_t sample_count, size_t shape[5]) {
    size_t padded_frame_count = task->sensor.kind == TINYML_MICROPHONE;
    shape[0] = sample_count < task->frame_length
                   ? padded_frame_count
                   : (sample_count - task->frame_length) / task->hop_length + 1;
    shape[0] += task->tail_column_count;
    shape[1] = task->model->feature_count;
    shape[2] = shape[0] / task->model->stride;
    shape[3] = task->model->output_count;
    shape[4] = task->anomaly_feature_count;
}

/* Runs a newly started detector on a whole signal, `samples` [sample_count][channels]. Writes
 * `columns` [frames][features], `logits` [steps][outputs], `anomaly_features` [steps][anomaly
 * features] and `distances` [steps]. The detector must be restarted afterwards. */
void binding_trace_signal(tinyml_detector *detector, const int16_t *samples, size_t sample_count,
                          int8_t *columns, int8_t *logits, int16_t *anomaly_features,
                          uint32_t *distances) {
    trace_outputs outputs = {columns, logits, anomaly_features, distances};
    detector->on_frame = record_frame;
    detector->context = &outputs;
    tinyml_listen(detector, samples, sample_count);
    tinyml_finish(detector);
}

/* Converts one trace's `logits` [step_count][classes] to the `scores` [step_count][classes] that
 * the task's rule compares with its thresholds, each from 0 to TINYML_SCORE_ONE. The rule ignores
 * its first `warmup_steps`, in which all classes therefore have the same score. */
void binding_compute_scores(const int8_t *logits, size_t step_count, int32_t *scores) {
    const tinyml_rule *rule = &task->rule;
    tinyml_decision_state state = {0};
    tinyml_span changes[2];
    for (size_t step = 0; step < step_count; step++) {
        size_t offset = step * (size_t)rule->class_count;
        tinyml_update_decision(rule, &state, logits + offset, 0, changes);
        tinyml_compute_scores(rule, &state, scores + offset);
    }
}

/* Writes `scores` [classes] for a running detector's latest step, unless it is still warming up. */
void binding_compute_latest_scores(const tinyml_detector *detector, int32_t *scores) {
    const tinyml_decision_state *state = &detector->decision;
    if (state->is_warmed_up) tinyml_compute_scores(&task->rule, state, scores);
}

/* Converts `features` [count][feature_count] to `distances` [count]. */
void binding_compute_anomaly_distances(const tinyml_anomaly_model *model, const int16_t *features,
                                       size_t count, uint32_t *distances) {
    for (size_t i = 0; i < count; i++) {
        distances[i] = tinyml_compute_anomaly_distance(model, features + i * model->feature_count);
    }
}

/* Applies `rule` to concatenated traces, whose lengths are `step_counts` [signal_count]. Writes
 * each ended event to `spans`, and the index of its trace to `signal_indices`. Returns the number
 * of events, which is at most the total number of steps. */
int binding_replay_rule(const tinyml_rule *rule, const int8_t *logits, const uint32_t *distances,
                        const int32_t *step_counts, int signal_count, tinyml_span *spans,
                        int32_t *signal_indices) {
    int event_count = 0;
    for (int signal = 0; signal < signal_count; signal++) {
        tinyml_decision_state state = {0};
        tinyml_span changes[2];
        for (int step = 0; step < step_counts[signal]; step++, logits += rule->class_count) {
            if (tinyml_update_decision(rule, &state, logits, *distances++, changes) &&
                changes[0].ended) {
                spans[event_count] = changes[0];
                signal_indices[event_count++] = signal;
            }
        }
        if (tinyml_close_event(&state, &spans[event_count])) signal_indices[event_count++] = signal;
    }
    return event_count;
}
