// Runs the script on standard input, one line whenever the detectors are idle, and then exits.
// Time passes only when the script says so. A line has any number of these commands:
//
//   advance MS          advances the clock
//   publish NAME VALUE  publishes a sensor's reading
//   press NAME          presses a button
//   play PATH           plays raw int16 samples, no faster than the detectors process them
//   burst PATH          plays them at once
#pragma once

#include <fstream>
#include <sstream>
#include <string>

#include "esphome/components/microphone/microphone.h"
#include "esphome/core/component.h"

namespace esphome::replay {

// Writes a record to standard error, with tabs between its fields and a zero byte after it.
template <typename... Fields> void record(const char *source, const Fields &...fields) {
    std::ostringstream text;
    text.precision(9);
    text << source;
    ((text << '\t' << fields), ...);
    fwrite(text.str().c_str(), 1, text.str().size() + 1, stderr);
}

template <typename... Detectors> bool are_idle(Detectors *...detectors) {
    const auto is_idle = [](auto &worker) {
        return worker.get_status() != decltype(worker.get_status())::SELF_TEST && worker.is_idle();
    };
    return (is_idle(detectors->get_worker()) && ...);
}

class Replay : public microphone::Microphone, public Component {
  public:
    explicit Replay(bool (*is_idle)()) : is_idle_(is_idle) {}

    void setup() override { loop_requester_.start(); }
    void loop() override;
    void start() override { record("microphone", "start"); }
    void stop() override { record("microphone", "stop"); }

  private:
    void run_command(const std::string &command, std::istream &arguments);
    bool play_block();

    bool (*is_idle_)();
    HighFrequencyLoopRequester loop_requester_;
    std::ifstream audio_;
    int idle_count_ = 0; // consecutive iterations of the main loop
};

} // namespace esphome::replay
