#include "sensor_watch.h"

namespace pleat::daemon {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxReadingBytes = 4096;
constexpr Duration kLongestSilence = 30s;
constexpr Duration kRestartDelay = 10s;

}  // namespace

SensorWatch::SensorWatch(const Services& services)
    : services_(services),
      patience_(services.loop, [this] { child_ ? fail("its driver does not answer") : start(); }) {}

void SensorWatch::watch(std::vector<host::SensedCard> cards) {
  if (cards != cards_) {
    cards_ = std::move(cards);
    stop();
    start();
  }
}

void SensorWatch::start() {
  if (cards_.empty()) {
    return;
  }
  try {
    io::Pipe pipe = io::make_pipe();
    io::ProcessSpec spec = host::sensor_process(cards_, services_.settings()->sysfs_root);
    spec.output = &pipe.write;
    child_ = std::make_shared<io::Process>(spec);
    lines_.emplace(kMaxReadingBytes, [this](std::string_view line) { hear(line); });
    output_.emplace(
        services_.loop, std::move(pipe.read), [this](std::string_view bytes) { lines_->write(bytes); },
        [this] { fail("its driver crashed when it was asked"); });
    patience_.set(mono_now() + kLongestSilence);
  } catch (const Error& error) {
    fail(error.what());
  }
}

void SensorWatch::stop() {
  patience_.cancel();
  output_.reset();
  if (child_) {
    child_->kill();
    // One that is stuck in a driver can take any time to die.
    services_.workers.start(
        [child = std::exchange(child_, nullptr)](const std::stop_token&) { child->wait(); });
  }
}

void SensorWatch::hear(std::string_view line) {
  if (const auto reading = host::decode_reading(line)) {
    patience_.set(mono_now() + kLongestSilence);
    services_.emit(engine::SensorsRead{reading->first, reading->second});
  }
}

void SensorWatch::fail(const std::string& why) {
  stop();
  for (const host::SensedCard& card : cards_) {
    services_.emit(engine::SensorsRead{card.key, {.why_no_temperature = why, .why_others_hidden = why}});
  }
  patience_.set(mono_now() + kRestartDelay);
}

}  // namespace pleat::daemon
