#include "tinyml/golden.h"

#include <string.h>

#include "tinyml/fixed_point.h"

#define SIGNAL_WINDOW_COUNT 2 /* the test signal's length, in model windows */

enum { FRONT_END, NETWORK, DECISION, FIRST_TENSOR }; /* indices of the checksums */

static void hash_bytes(uint32_t *checksum, const int8_t *bytes, int32_t count) {
    for (int32_t i = 0; i < count; i++) hash_value(checksum, bytes[i]);
}

static void hash_frame(const tinyml_detector *detector, const int8_t *column,
                       const int8_t *logits) {
    const tinyml_model *model = detector->task->model;
    uint32_t *checksums = detector->context, *decision_checksum = &checksums[DECISION];
    hash_bytes(&checksums[FRONT_END], column, (int32_t)model->feature_count);
    if (!logits) return;
    hash_bytes(&checksums[NETWORK], logits, (int32_t)model->output_count);
    for (int i = 0; i < model->tensor_count; i++) {
        const tinyml_tensor *tensor = &model->tensors[i];
        for (int32_t slot = 0; slot < tensor->slot_count; slot++) {
            const int8_t *row = detector->stream.arena + tensor->offset + slot * tensor->slot_bytes;
            for (int32_t position = 0; position < tensor->position_count; position++) {
                hash_bytes(&checksums[FIRST_TENSOR + i], row + position * tensor->position_bytes,
                           tensor->channel_count);
            }
        }
    }
    for (int i = 0; i < detector->task->rule.class_count; i++) {
        hash_value(decision_checksum, detector->decision.smoothed_logits[i]);
    }
    hash_value(decision_checksum, detector->decision.span.score);
    hash_value(decision_checksum, (int32_t)detector->anomaly_distance);
}

/* The test signal is a triangle-wave chirp plus noise, whose level changes in steps between full
 * scale and almost zero. */
void tinyml_compute_golden_checksums(tinyml_detector *detector, uint32_t *checksums) {
    const tinyml_task *task = detector->task;
    uint32_t length =
        task->frame_length + SIGNAL_WINDOW_COUNT * task->model->window_length * task->hop_length;
    uint32_t noise = 1, phase = 0;
    memset(checksums, 0, (size_t)(FIRST_TENSOR + task->model->tensor_count) * sizeof *checksums);
    detector->on_frame = hash_frame;
    detector->context = checksums;
    for (uint32_t time = 0; time < length; time++) {
        int16_t sample[TINYML_MAX_CHANNELS];
        phase += (1u << 30) / length * time;
        for (uint32_t channel = 0; channel < task->sensor.channels; channel++) {
            int32_t wave = abs_int32((int32_t)(phase * (channel + 1) >> 16) - 32768) - 16384;
            noise = noise * 1664525u + 1013904223u;
            int32_t full_scale = wave * 3 / 2 + (int32_t)(noise >> 20) - 2048;
            sample[channel] = (int16_t)(full_scale >> (time / (length / 16 + 1) * 5 % 12));
        }
        tinyml_listen(detector, sample, 1);
    }
}

const char *tinyml_golden_fault(tinyml_detector *detector) {
    const tinyml_model *model = detector->task->model;
    const uint32_t *expected = detector->task->golden_checksums;
    uint32_t actual[FIRST_TENSOR + TINYML_MAX_TENSORS];
    tinyml_compute_golden_checksums(detector, actual);
    if (actual[FRONT_END] != expected[FRONT_END]) return "the front end";
    for (int i = 0; i < model->tensor_count; i++) {
        if (actual[FIRST_TENSOR + i] != expected[FIRST_TENSOR + i]) return model->tensors[i].name;
    }
    if (actual[NETWORK] != expected[NETWORK]) return "the network";
    return actual[DECISION] != expected[DECISION] ? "the decision rule" : NULL;
}
