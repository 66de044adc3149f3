#include "storage/clip.h"

#include <stdio.h>
#include <string.h>

#include "crc32.h"
#include "storage/recording.h"

#define HISTORY_MARGIN_MS 750 /* extra history, for a card or a host that is slow to start */
#define FORBIDDEN_CHARACTERS "\"*/:<>?\\|"
#define IMU_RECORDING_MS 10000
#define MAX_IMU_SAMPLES 6800 /* with the margin, they fit a history of 96 KiB at any rate */

uint32_t clip_get_recording_ms(const sensor_input *input) {
    uint32_t window_ms = input_get_window_ms(input);
    if (input->sensor->kind == TINYML_MICROPHONE) return window_ms > 1500 ? window_ms : 1000;
    uint32_t max_ms = MAX_IMU_SAMPLES * 1000 / input->sensor->rate_hz;
    return max_ms < IMU_RECORDING_MS ? max_ms : IMU_RECORDING_MS;
}

bool clip_allocate_history(sensor_input *input) {
    uint32_t window_ms = input_get_window_ms(input), recording_ms = clip_get_recording_ms(input);
    bool saves_windows = input->sensor->kind == TINYML_MICROPHONE;
    uint32_t clip_ms = saves_windows && window_ms > recording_ms ? window_ms : recording_ms;
    return sample_ring_allocate_buffer(&input->history, input->sensor, clip_ms + HISTORY_MARGIN_MS);
}

void clip_assign_number(clip_request *clip) {
    static uint32_t clip_count;
    clip->number = ++clip_count;
}

bool clip_format_path(const clip_request *clip, const char *session, char path[CLIP_PATH_BYTES]) {
    char label[CLIP_PATH_BYTES];
    snprintf(label, sizeof label, "%s", clip->label);
    for (char *cursor = label; *cursor; cursor++) {
        bool is_first_or_last = cursor == label || !cursor[1];
        const char *forbidden = is_first_or_last ? ". " FORBIDDEN_CHARACTERS : FORBIDDEN_CHARACTERS;
        if ((unsigned char)*cursor < ' ' || strchr(forbidden, *cursor)) *cursor = '_';
    }
    const char *extension = clip->input->sensor->kind == TINYML_IMU ? "csv" : "wav";
    int length = snprintf(path, CLIP_PATH_BYTES, "%s/%s/%s/%s.%s.%04lu.%s", clip->directory,
                          clip->input->task->name, label, label, session,
                          (unsigned long)clip->number, extension);
    return length < CLIP_PATH_BYTES;
}

size_t clip_encode_chunk(const clip_request *clip, clip_encoder *encoder, char *bytes,
                         size_t capacity) {
    const tinyml_sensor *sensor = clip->input->sensor;
    uint32_t index = encoder->sample_count;
    size_t length = index ? 0 : recording_format_header(sensor, clip->sample_count, bytes);
    for (; index < clip->sample_count && length + RECORDING_MAX_ROW_BYTES <= capacity; index++) {
        int16_t sample[TINYML_IMU_CHANNELS];
        if (!sample_ring_read_samples(&clip->input->history, clip->start + index, 1, sample)) {
            return 0;
        }
        length += recording_format_samples(sensor, sample, index, 1, bytes + length);
    }
    *encoder = (clip_encoder){index, crc32_add_bytes(encoder->crc, bytes, length)};
    return length;
}
