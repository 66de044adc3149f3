// A mock of the function in esp-audio-libs that ESPHome's MicrophoneSource calls.
#pragma once

#include <cassert>
#include <cstring>

#include "gain.h"

namespace esp_audio_libs::pcm_convert {

// Supports only 16-bit mono samples, with a gain of 1.
inline void copy_frames_with_gain(const uint8_t *input, uint8_t *output, int input_sample_bytes,
                                  int input_channel_count, int output_sample_bytes, const uint8_t *,
                                  int output_channel_count, const gain::LinearGain &gain,
                                  uint32_t frame_count) {
    assert(input_sample_bytes == 2 && output_sample_bytes == 2);
    assert(input_channel_count == 1 && output_channel_count == 1);
    assert(gain.mantissa_q31 == 1 << 30 && gain.exponent == 1);
    std::memcpy(output, input, 2 * frame_count);
}

} // namespace esp_audio_libs::pcm_convert
