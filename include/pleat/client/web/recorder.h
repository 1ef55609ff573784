// What the metrics and the charts remember. It is fed by steps that the engine takes anyway.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pleat/client/engine/effects.h"
#include "pleat/client/engine/events.h"
#include "pleat/client/engine/status.h"

namespace pleat::web {

/// Since the daemon started.
struct Counters {
  std::map<engine::SlotId, std::int64_t> steps;
  std::map<engine::Outcome, std::int64_t> units;
  std::int64_t closed_units = 0;
  double credit = 0;
  /// By slot and the platform that was passed over.
  std::map<std::pair<engine::SlotId, std::string>, std::int64_t> fallbacks;
};

struct Reading {
  engine::SlotId slot = 0;
  float ns_per_day = 0;
  std::optional<float> temperature_c;
};

struct Sample {
  WallTime time;
  std::vector<Reading> readings;
};

/// The sum over the units that a slot is folding.
struct Speed {
  double ns_per_day = 0;
  double points_per_day = 0;
};

Speed speed_of(const engine::Status& status, engine::SlotId slot);

class Recorder {
 public:
  static constexpr std::size_t kMaxSamples = 720;

  void count(const engine::Event& event, const engine::Effects& effects);
  bool sample_is_due(MonoTime now) const { return now >= next_sample_; }
  /// Samples start 2 s apart. Whenever there are too many, every other one goes and the interval doubles,
  /// until they span a day.
  void sample(const engine::Status& status, engine::Now now);

  const Counters& counters() const { return counters_; }
  /// The oldest first.
  const std::vector<Sample>& samples() const { return samples_; }

 private:
  struct Run {
    engine::SlotId slot = 0;
    /// Absent until the core is stepping.
    std::optional<std::int64_t> step;
  };

  void count_steps(const engine::CoreProgressed& event);

  Counters counters_;
  std::map<engine::RunId, Run> runs_;
  std::vector<Sample> samples_;
  Duration interval_ = std::chrono::seconds(2);
  MonoTime next_sample_;
};

}  // namespace pleat::web
