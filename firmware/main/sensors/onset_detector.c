#include "sensors/onset_detector.h"

#include <math.h>

#define ARMING_MS 500
#define MIN_SOUND_MS 40
#define FLOOR_SMOOTHING 0.05f /* the weight of a quiet block's level in the noise floor */
#define FLOOR_RISE_DB 0.05f   /* per loud block, so that a persistent noise becomes the floor */

float audio_compute_level_db(const int16_t *samples, size_t sample_count) {
    float sum = 0, sum_of_squares = 0, n = (float)sample_count;
    for (size_t i = 0; i < sample_count; i++) {
        float value = (float)(samples[i] - samples[0]); /* a DC offset would cost precision */
        sum += value;
        sum_of_squares += value * value;
    }
    float power = (sum_of_squares - sum * sum / n) / n / (32768.0f * 32768.0f);
    return power > 1e-9f ? 10 * log10f(power) : SILENCE_DB;
}

uint32_t onset_detector_process_block(onset_detector *detector, const tinyml_sensor *sensor,
                                      const board_block *block) {
    uint32_t sample_count = (uint32_t)block->count;
    bool is_armed = detector->quiet_sample_count >= sensor_count_samples(sensor, ARMING_MS);
    detector->level_db = audio_compute_level_db(block->samples, sample_count);
    if (detector->noise_floor_db == 0) detector->noise_floor_db = detector->level_db;
    float floor_db = detector->noise_floor_db;
    if (detector->level_db < floor_db + (float)detector->margin_db) {
        detector->noise_floor_db += FLOOR_SMOOTHING * (detector->level_db - floor_db);
        if (!is_armed) detector->quiet_sample_count += sample_count;
        detector->loud_sample_count = 0;
        return 0;
    }
    detector->noise_floor_db += FLOOR_RISE_DB;
    detector->loud_sample_count += sample_count;
    if (detector->loud_sample_count < sensor_count_samples(sensor, MIN_SOUND_MS)) return 0;
    detector->quiet_sample_count = 0;
    return is_armed ? detector->loud_sample_count : 0;
}

void audio_compute_envelope(const sample_ring_buffer *buffer, uint32_t start, uint32_t sample_count,
                            int8_t *envelope, int point_count) {
    enum { WINDOW_SAMPLES = 160, MAX_POINTS = 128 };
    uint32_t hop_length = (sample_count - WINDOW_SAMPLES) / (uint32_t)point_count;
    float amplitudes[MAX_POINTS], peak = 1e-9f;
    for (int i = 0; i < point_count; i++) {
        int16_t samples[WINDOW_SAMPLES];
        sample_ring_read_samples(buffer, start + hop_length * (uint32_t)i, WINDOW_SAMPLES, samples);
        amplitudes[i] = powf(10, audio_compute_level_db(samples, WINDOW_SAMPLES) / 20);
        peak = fmaxf(peak, amplitudes[i]);
    }
    for (int i = 0; i < point_count; i++) envelope[i] = (int8_t)(127 * amplitudes[i] / peak);
}
