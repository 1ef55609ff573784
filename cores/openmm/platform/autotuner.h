// Compares tunings on a unit's own steps, all of which count.
#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "simulation/simulation.h"
#include "tuning.h"

namespace pleat::core {

/// A tuning is fixed when a context is made. So the rivals' contexts are made before the first step, and the
/// simulation then moves from one to the next for a turn of about a second.
class Autotuner {
 public:
  using Seconds = std::chrono::duration<double>;

  /// It does nothing on the fast path, or if the answer is known, or the unit is too short or too large, or
  /// shares its GPU.
  Autotuner(const Session& session, const Unit& unit, const Model& model, Simulation& simulation);
  Autotuner(const Autotuner&) = delete;
  Autotuner& operator=(const Autotuner&) = delete;
  ~Autotuner();

  /// The most steps that the next slice may have.
  std::int64_t steps_left_in_turn() const;
  void after_slice(std::int64_t steps, Seconds busy);

 private:
  struct Contender {
    Tuning tuning;
    /// Null while the simulation is in it.
    std::unique_ptr<Simulation> spare;
    std::int64_t steps = 0;
    Seconds busy{};
    int turns = 0;

    double speed() const { return static_cast<double>(steps) / busy.count(); }
  };

  void add_rival(const Model& model, const Tuning& tuning);
  bool needs_turn(std::size_t index) const;
  void next_turn();
  void move_to(std::size_t index);
  void decide();

  const Session& session_;
  Simulation& simulation_;
  TuningMemory memory_;
  /// The first is the one to beat. Empty when there is no trial.
  std::vector<Contender> contenders_;
  std::size_t current_ = 0;
  /// 0 while the device warms up.
  std::int64_t turn_steps_ = 0;
  /// Negative during the few steps after a move, which are not timed.
  std::int64_t steps_in_turn_ = 0;
};

}  // namespace pleat::core
