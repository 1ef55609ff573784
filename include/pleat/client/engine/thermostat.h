// Holds a card at a temperature by choosing the share of the time for which it works.
#pragma once

#include <optional>

#include "pleat/base/clock.h"

namespace pleat::engine {

class Thermostat {
 public:
  /// Takes a reading, about once a second. `ceiling` is the usage that the other rules allow.
  void observe(double temperature_c, int target_c, int ceiling, MonoTime now);

  int usage_percent() const { return usage_; }
  /// Even the least usage is too much, so the card must rest until it is back at its target.
  bool overheated() const { return overheated_; }

 private:
  std::optional<MonoTime> observed_at_;
  double smoothed_c_ = 0;
  /// The usage before it is rounded and limited.
  double demand_ = 1e3;
  int usage_ = 100;
  bool overheated_ = false;
};

}  // namespace pleat::engine
