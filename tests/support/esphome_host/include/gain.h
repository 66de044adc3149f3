// A mock of the type in esp-audio-libs that ESPHome's MicrophoneSource uses.
#pragma once

#include <cstdint>

namespace esp_audio_libs::gain {

struct LinearGain { // mantissa_q31 / 2^31 * 2^exponent
    int32_t mantissa_q31;
    int exponent;
};

} // namespace esp_audio_libs::gain
