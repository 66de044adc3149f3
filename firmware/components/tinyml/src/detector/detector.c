#include "tinyml/detector.h"

#include <string.h>

#include "tinyml/simd_memory.h"

/* Returns the first sample that `step` represents: half a step before the center of its labeled
 * window, minus the lag of the logits' running mean. The mean needs 3/4 of its time constant to
 * cover half of a sustained change, such as a movement. It lags a transient sound by about half as
 * much. */
static int64_t get_step_start_sample(const tinyml_task *task, int64_t step) {
    int is_transient = task->rule.target_count < task->rule.class_count;
    int64_t half_steps =
        2 * step + 1 - 3 * (task->rule.smoothing_steps - 1) / (is_transient ? 4 : 2);
    int64_t half_hops = half_steps * task->model->stride - task->labeled_window_length - 1;
    return (half_hops * task->hop_length + task->frame_length) / 2;
}

/* Returns `high` if low > high. */
static int64_t clamp_int64(int64_t value, int64_t low, int64_t high) {
    value = value < low ? low : value;
    return value > high ? high : value;
}

/* Converts `span` from steps to milliseconds, and passes it to `on_event`. */
static void report_event(const tinyml_detector *detector, const tinyml_span *span,
                         bool is_end_of_signal) {
    const tinyml_task *task = detector->task;
    int64_t first_step =
        detector->step_count - (uint32_t)(detector->decision.step - span->first_step);
    int64_t end_step = first_step + (uint32_t)(span->last_step - span->first_step) + 1;
    /* With no other event to overlap, an anomaly starts before its debounce. */
    if (!task->rule.class_count) first_step -= task->rule.anomaly_min_steps - 1;
    bool reaches_start = first_step <= task->rule.warmup_steps;
    bool reaches_end = is_end_of_signal && end_step == detector->step_count;
    int64_t sample_count = detector->sample_count;
    int64_t step_length = task->model->stride * task->hop_length;
    int64_t start = clamp_int64(get_step_start_sample(task, first_step), 0,
                                sample_count > step_length ? sample_count - step_length : 0);
    int64_t end =
        clamp_int64(get_step_start_sample(task, end_step), start + step_length, sample_count);
    tinyml_event event = {
        .label = task->labels[span->label],
        .start_ms = (reaches_start ? 0 : start) * 1000 / task->sensor.rate_hz,
        .end_ms = (reaches_end ? sample_count : end) * 1000 / task->sensor.rate_hz,
        .score = span->score,
        .ended = span->ended,
        .label_index = (uint8_t)span->label,
    };
    if (detector->on_event) detector->on_event(detector->context, &event);
}

static void compute_column(tinyml_detector *detector) {
    bool use_simd = detector->stream.kernels->is_simd;
    detector->task->compute_features(use_simd, detector->frontend_state, detector->frame,
                                     detector->column);
}

static void update_anomaly_features(tinyml_detector *detector, const int8_t *outputs) {
    int feature_count = detector->task->anomaly_feature_count;
    if (detector->task->anomaly_source == TINYML_OUTPUTS) {
        for (int i = 0; i < feature_count; i++) detector->anomaly_features[i] = 16 * outputs[i];
    } else {
        tinyml_compute_anomaly_features(&detector->feature_window, detector->anomaly_sums,
                                        feature_count, detector->anomaly_features);
    }
}

/* Returns the distance from the learned baseline or the task's model, or 0 while learning. */
static uint32_t score_anomaly_features(tinyml_detector *detector) {
    const tinyml_task *task = detector->task;
    const int16_t *features = detector->anomaly_features;
    tinyml_learner *learner = detector->learner;
    if (learner && learner->interval_steps) {
        tinyml_update_learner(learner, features);
        return 0;
    }
    if (learner && learner->baseline.threshold) {
        uint32_t threshold = (uint32_t)task->rule.anomaly_threshold;
        return tinyml_compute_baseline_distance(&learner->baseline, features, threshold);
    }
    return task->anomaly ? tinyml_compute_anomaly_distance(task->anomaly, features) : 0;
}

/* Runs the model on `detector->column`, and the decision rule if that completes a step. */
static void process_column(tinyml_detector *detector) {
    const tinyml_task *task = detector->task;
    const int8_t *column = detector->column;
    const int8_t *logits = tinyml_stream_push_column(&detector->stream, column);
    tinyml_ring_buffer *window = &detector->feature_window;
    if (window->data) {
        tinyml_update_anomaly_window(task->anomaly_source, window, detector->anomaly_sums, column);
    }
    if (logits) {
        tinyml_span changes[2];
        detector->step_count++;
        update_anomaly_features(detector, logits);
        detector->anomaly_distance = score_anomaly_features(detector);
        int change_count = tinyml_update_decision(&task->rule, &detector->decision, logits,
                                                  detector->anomaly_distance, changes);
        for (int i = 0; i < change_count; i++) report_event(detector, &changes[i], false);
    }
    if (detector->on_frame) detector->on_frame(detector, column, logits);
}

void tinyml_listen(tinyml_detector *detector, const int16_t *samples, size_t sample_count) {
    const tinyml_task *task = detector->task;
    size_t channel_count = task->sensor.channels, sample_bytes = channel_count * sizeof *samples;
    bool use_simd = detector->stream.kernels->is_simd;
    while (sample_count) {
        size_t free_count = task->frame_length - detector->buffered_sample_count;
        size_t copy_count = sample_count < free_count ? sample_count : free_count;
        copy_bytes_forward(use_simd,
                           detector->frame + detector->buffered_sample_count * channel_count,
                           samples, copy_count * sample_bytes);
        samples += copy_count * channel_count;
        sample_count -= copy_count;
        detector->buffered_sample_count += copy_count;
        detector->sample_count += (int64_t)copy_count;
        if (copy_count < free_count) return;

        compute_column(detector);
        detector->buffered_sample_count -= task->hop_length;
        copy_bytes_forward(use_simd, detector->frame,
                           detector->frame + task->hop_length * channel_count,
                           detector->buffered_sample_count * sample_bytes);
        process_column(detector);
    }
}

void tinyml_finish(tinyml_detector *detector) {
    const tinyml_task *task = detector->task;
    if (task->sensor.kind == TINYML_MICROPHONE && detector->sample_count < task->frame_length) {
        memset(detector->frame + detector->buffered_sample_count, 0,
               (task->frame_length - detector->buffered_sample_count) * sizeof *detector->frame);
        compute_column(detector);
        process_column(detector);
    }
    memset(detector->column, task->model->input_zero_point, task->model->feature_count);
    for (int i = 0; i < task->tail_column_count; i++) process_column(detector);
    tinyml_end_event(detector);
}

void tinyml_end_event(tinyml_detector *detector) {
    tinyml_span span;
    if (tinyml_close_event(&detector->decision, &span)) report_event(detector, &span, true);
}

bool tinyml_get_value(const tinyml_detector *detector, float *value) {
    const tinyml_task *task = detector->task;
    if (!task->value_step || !detector->decision.is_warmed_up) return false;
    *value = task->value_offset + task->value_step * detector->stream.output[0];
    return true;
}

void tinyml_start_learning(tinyml_detector *detector) {
    const tinyml_task *task = detector->task;
    tinyml_start_learner(detector->learner, task->feature_digest, task->anomaly_feature_count,
                         task->rule.warmup_steps + 1);
}

bool tinyml_load_baseline(tinyml_detector *detector, const void *bytes, size_t byte_count) {
    tinyml_baseline *baseline = &detector->learner->baseline;
    detector->learner->interval_steps = 0;
    if (byte_count == sizeof *baseline) {
        memmove(baseline, bytes, byte_count);
        if (baseline->feature_count == detector->task->anomaly_feature_count &&
            tinyml_is_valid_baseline(baseline, detector->task->feature_digest)) {
            return true;
        }
    }
    baseline->threshold = 0;
    return false;
}
