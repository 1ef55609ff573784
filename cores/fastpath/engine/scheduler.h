// Turns an integrator's steps into stages, without asking the card anything.
#pragma once

#include <functional>

#include "engine/stage.h"
#include "model/simulation_model.h"

namespace pleat::fast {

/// What a step takes from its Context and its Integrator. A step may change `globals`.
struct StepInputs {
  Globals globals;
  /// Null if the Context's parameters are among the globals.
  const Globals* parameters = nullptr;

  double parameter(const std::string& name) const {
    return (parameters != nullptr ? *parameters : globals).at(name);
  }
};

/// Operations are gathered into one pass until something needs the whole card to have finished them. So the
/// end of a step usually shares a launch with the start of the next. The results do not depend on where
/// passes end.
class Scheduler {
 public:
  enum class Forces : int { kStale, kKnown, kKnownWithEnergy };

  /// All that it remembers between steps, once it has been flushed.
  struct State {
    /// In steps.
    int list_life = 1;
    int list_age = 0;
    int updates_since_move = 0;
    Forces forces = Forces::kStale;
    /// What the known forces were evaluated with.
    Values globals{};
  };

  using Defer = std::function<void(const Computation&, Globals&)>;

  /// `stored_forces` is where passes keep the known forces. `defer` takes each computation of a global that
  /// follows from the energy, once any reading of the energy has been emitted.
  Scheduler(const SimulationModel& model, const VectorArray& stored_forces,
            std::function<void(const Stage&)> emit, Defer defer);

  void step(StepInputs& inputs);
  /// Emits what it is holding back.
  void flush();
  /// Forgets what it is holding back, after a failure.
  void abandon();
  State& state() { return state_; }

  /// The values of the parameters that the forces read.
  Values force_globals(const StepInputs& inputs) const;

 private:
  void run(const Computation& computation, StepInputs& inputs);
  void append(const Action& action);
  void need_forces(bool with_energy, const StepInputs& inputs);
  void evaluate(bool with_energy, bool is_trial);
  void move_volume(const StepInputs& inputs);
  bool barostat_is_due() const;
  void end_pass();
  void refresh_values(const Globals& globals);

  const Program program_;
  const ContextUpdate update_;
  const std::vector<std::string> force_globals_;
  const VectorArray stored_forces_;
  const std::function<void(const Stage&)> emit_;
  const Defer defer_;
  State state_;
  Pass pass_{};
  /// `values_` were worked out from these.
  Globals seen_globals_;
  Values values_{};
  /// The drift is to be removed before anything else touches the velocities.
  bool drift_is_due_ = false;
  /// The atoms have moved since their constraints last held.
  bool is_unconstrained_ = false;
  bool pass_needs_end_ = false;
};

}  // namespace pleat::fast
