#include "replay.h"

#include <unistd.h>

#include <atomic>
#include <iomanip>
#include <iostream>

#include "esphome/core/application.h"

static std::atomic<uint64_t> clock_ms = 1000;

// The linker substitutes this for clock_gettime().
extern "C" int __wrap_clock_gettime(clockid_t, timespec *time) {
    const uint64_t now_ms = clock_ms;
    *time = {time_t(now_ms / 1000), long(now_ms % 1000 * 1000000)};
    return 0;
}

namespace esphome::replay {

template <typename Entities> auto *find_entity(const Entities &entities, const std::string &name) {
    for (auto *entity : entities) {
        if (entity->name_equals(StringRef(name))) return entity;
    }
    abort();
}

void Replay::loop() {
    idle_count_ = is_idle_() ? idle_count_ + 1 : 0;
    if (!idle_count_) usleep(100);
    if (idle_count_ < 3) return; // every component must have seen the last line's effects
    idle_count_ = 0;
    if (play_block()) return;
    std::string line, command;
    if (!std::getline(std::cin, line)) {
        fflush(nullptr);
        _exit(0);
    }
    for (std::istringstream words(line); words >> command;) run_command(command, words);
}

void Replay::run_command(const std::string &command, std::istream &arguments) {
    std::string operand, value;
    arguments >> std::quoted(operand);
    if (command == "advance") {
        clock_ms += std::stoi(operand);
    } else if (command == "publish") {
        arguments >> value;
        find_entity(App.get_sensors(), operand)->publish_state(std::stof(value));
    } else if (command == "press") {
        find_entity(App.get_buttons(), operand)->press();
    } else {
        audio_ = std::ifstream(operand, std::ios::binary);
        while (command == "burst" && play_block()) {}
    }
}

// The block's length divides neither the detector's buffer nor its frames.
bool Replay::play_block() {
    alignas(int16_t) uint8_t block[2 * 701];
    const size_t byte_count = audio_.read(reinterpret_cast<char *>(block), sizeof block).gcount();
    if (!byte_count) return false;
    clock_ms += audio_stream_info_.bytes_to_ms(byte_count);
    publish_audio_({block, byte_count}, audio_stream_info_);
    return true;
}

} // namespace esphome::replay
