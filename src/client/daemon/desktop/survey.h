// Repeats a look at the machine that may block.
#pragma once

#include "services.h"

namespace pleat::daemon {

template <typename Result>
class Survey {
 public:
  /// `on_result` comes on the loop, and returns how long to wait before the next look.
  Survey(const Services& services, std::function<Duration(const Result&)> on_result)
      : services_(services), on_result_(std::move(on_result)), timer_(services.loop, [this] { look(); }) {}

  /// Replaces the way of looking, which must not throw; with none, the result is the default for good. The
  /// first look is taken at once and on this thread, so that no core starts before a new rule has its facts.
  void restart(std::function<Result()> read) {
    read_ = std::move(read);
    ++generation_;
    take(read_ ? read_() : Result{});
  }

 private:
  void look() {
    services_.workers.start([this, read = read_, generation = generation_](const std::stop_token&) {
      services_.loop.post([this, generation, result = read()] {
        if (generation == generation_) {
          take(result);
        }
      });
    });
  }

  void take(const Result& result) {
    const Duration wait = on_result_(result);
    read_ ? timer_.set(mono_now() + wait) : timer_.cancel();
  }

  const Services& services_;
  std::function<Duration(const Result&)> on_result_;
  std::function<Result()> read_;
  int generation_ = 0;
  io::Timer timer_;
};

}  // namespace pleat::daemon
