#include "engine/scheduler.h"

#include <openmm/MonteCarloBarostat.h>
#include <openmm/reference/SimTKOpenMMRealType.h>

namespace pleat::fast {
namespace {

/// From bar to kJ/mol/nm^3.
constexpr double kBar = AVOGADRO * 1e-25;

}  // namespace

Scheduler::Scheduler(const SimulationModel& model, const VectorArray& stored_forces,
                     std::function<void(const Stage&)> emit, Defer defer)
    : program_(model.program),
      update_(model.update),
      force_globals_(model.formulas.globals()),
      stored_forces_(stored_forces),
      emit_(std::move(emit)),
      defer_(std::move(defer)) {}

void Scheduler::step(StepInputs& inputs) {
  using Kind = Computation::Kind;
  for (std::size_t next = 0; next < program_.computations.size();) {
    const Computation& computation = program_.computations[next++];
    if (computation.kind == Kind::kJump ||
        (computation.kind == Kind::kBranch && computation.expression.evaluate(inputs.globals) == 0)) {
      next = computation.target;
    } else if (computation.kind != Kind::kBranch) {
      run(computation, inputs);
    }
  }
  if (is_unconstrained_) {
    append({.operation = kSetAnchors});
    is_unconstrained_ = false;
  }
  state_.list_age += 1;
}

void Scheduler::run(const Computation& computation, StepInputs& inputs) {
  if (computation.kind == Computation::Kind::kSetGlobal) {
    inputs.globals.at(computation.global) = computation.expression.evaluate(inputs.globals);
  } else if (computation.kind == Computation::Kind::kSetLater) {
    if (computation.reads_energy) {
      need_forces(true, inputs);
      emit_(EnergyReading{});
    }
    defer_(computation, inputs.globals);
  } else if (computation.kind == Computation::Kind::kUpdateContext) {
    drift_is_due_ = update_.removes_drift;
    if (barostat_is_due()) {
      state_.updates_since_move = 0;
      move_volume(inputs);
    } else if (update_.barostat_interval > 0) {
      state_.updates_since_move += 1;
    }
  } else {
    const Action& action = computation.action;
    if (action.reads_forces) {
      // If the energy of these very positions will be wanted, one evaluation serves both.
      need_forces(computation.precedes_energy || (computation.precedes_update && barostat_is_due()), inputs);
    }
    refresh_values(inputs.globals);
    if (drift_is_due_ || pass_.count == kMaxOperations ||
        (pass_.values != values_ && pass_.values != Values{})) {
      end_pass();
    }
    if (action.reads_forces && pass_.source == ForceSource::kNone) {
      pass_.source = ForceSource::kStored;
    }
    pass_.values = values_;
    append(action);
  }
}

void Scheduler::append(const Action& action) {
  if (pass_.count == kMaxOperations) {
    end_pass();
  }
  pass_.operations[pass_.count++] = action.operation;
  pass_.draws += action.draws ? 1 : 0;
  pass_.stores_positions |= action.moves;
  pass_.stores_velocities |= action.accelerates;
  pass_.stores_variables |= action.sets_variable;
  if (action.moves) {
    state_.forces = Forces::kStale;
    is_unconstrained_ = action.operation >= kFirstFormula;
  }
}

void Scheduler::refresh_values(const Globals& globals) {
  if (globals != seen_globals_) {
    seen_globals_ = globals;
    values_ = program_.evaluate(globals);
  }
}

Values Scheduler::force_globals(const StepInputs& inputs) const {
  Values values{};
  std::ranges::transform(force_globals_, values.at,
                         [&](const std::string& name) { return inputs.parameter(name); });
  return values;
}

void Scheduler::need_forces(bool with_energy, const StepInputs& inputs) {
  const Values globals = force_globals(inputs);
  if (state_.forces == Forces::kStale || (with_energy && state_.forces == Forces::kKnown) ||
      globals != state_.globals) {
    state_.globals = globals;
    evaluate(with_energy, false);
  }
}

void Scheduler::evaluate(bool with_energy, bool is_trial) {
  const bool rebuilds = !is_trial && state_.list_age >= state_.list_life;
  (rebuilds ? pass_.sets_references : pass_.publishes) = true;
  state_.list_age = rebuilds ? 0 : state_.list_age;
  state_.forces = Forces::kStale;
  end_pass();
  emit_(Evaluation{.rebuilds = rebuilds, .with_energy = with_energy, .globals = state_.globals});
  pass_needs_end_ = false;
  pass_.source = is_trial ? ForceSource::kAfterTrial : ForceSource::kEvaluated;
  state_.forces = with_energy ? Forces::kKnownWithEnergy : Forces::kKnown;
}

bool Scheduler::barostat_is_due() const {
  return update_.barostat_interval > 0 && state_.updates_since_move + 1 >= update_.barostat_interval;
}

/// The forces of both boxes are kept, so the move costs one evaluation more than the step would.
void Scheduler::move_volume(const StepInputs& inputs) {
  using OpenMM::MonteCarloBarostat;
  if (pass_.source == ForceSource::kAfterTrial) {
    end_pass();
  }
  need_forces(true, inputs);
  pass_.sums_centres = true;
  end_pass();
  emit_(VolumeProposal{});
  pass_.scales_molecules = pass_.stores_positions = true;
  evaluate(true, true);
  emit_(VolumeVerdict{{inputs.parameter(MonteCarloBarostat::Pressure()) * kBar,
                       inputs.parameter(MonteCarloBarostat::Temperature()) * BOLTZ}});
  pass_.stores_positions = true;
}

void Scheduler::end_pass() {
  const bool took_forces =
      pass_.source == ForceSource::kEvaluated || pass_.source == ForceSource::kAfterTrial;
  pass_.forces = stored_forces_;
  pass_.stores_forces = took_forces && state_.forces != Forces::kStale;
  pass_.stores_anchors = is_unconstrained_;
  pass_.sums_momentum = std::exchange(drift_is_due_, false);
  if (std::exchange(pass_needs_end_, true)) {
    emit_(PassEnd{});
  }
  const Pass ended = std::exchange(pass_, {.loads_anchors = is_unconstrained_});
  emit_(ended);
  if (ended.sums_momentum) {
    append({.operation = kRemoveDrift, .accelerates = true});
  }
}

void Scheduler::flush() {
  while (pass_ != Pass{} || drift_is_due_) {
    end_pass();
  }
  if (std::exchange(pass_needs_end_, false)) {
    emit_(PassEnd{});
  }
}

void Scheduler::abandon() {
  pass_ = {};
  drift_is_due_ = is_unconstrained_ = pass_needs_end_ = false;
  state_.forces = Forces::kStale;
}

}  // namespace pleat::fast
