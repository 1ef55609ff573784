// The state tests: is a state plausible, and does the host compute the same forces and energies for it?
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "simulation/model.h"
#include "simulation/snapshot.h"

namespace pleat::core {

struct Tolerances {
  /// kJ/mol/nm
  double force = 0;
  /// kJ/mol
  double energy = 0;
};

/// How far the device is from the host.
struct Deviation {
  double force_rmse = 0;
  double potential_energy = 0;
  /// The platform that the host computed with.
  std::string platform;
};

/// Which platform recomputes the state.
enum class Judge {
  /// The CPU platform, and Reference before any state is condemned.
  kQuick,
  kReference,
};

/// For one thread at a time, which need not be the main one.
class StateTester {
 public:
  /// Prepares in the background. `model` must outlive the tester.
  StateTester(const Model& model, Tolerances tolerances);
  ~StateTester();

  /// OpenMM cannot make two CPU contexts at once, so call this before making another.
  void wait_until_ready();

  /// Throws a BadState if a value is not finite or is absurdly large. Checks only what the state holds. For
  /// any thread.
  void check_plausible(const OpenMM::State& state) const;

  /// The host computes with the snapshot's PME parameters. Throws a BadState, which is a WrongAnswer if the
  /// state is plausible.
  Deviation test(const Snapshot& snapshot, Judge judge = Judge::kQuick);

 private:
  class Evaluator;

  void prepare_cpu(const PmeSetup& pme);
  Deviation compare(const OpenMM::State& state, Evaluator& evaluator) const;
  std::optional<double> kinetic_energy(const OpenMM::State& state) const;

  const OpenMM::System& system_;
  Tolerances tolerances_;
  /// In kelvin, for the limit on velocities. Nothing if they mean nothing.
  std::optional<double> temperature_;
  /// The time by which the integrator moves velocities before it sums their energy; nothing if not known.
  std::optional<double> velocity_shift_ps_;
  std::unique_ptr<Evaluator> cpu_;
  std::unique_ptr<Evaluator> reference_;
  std::future<void> preparing_;
};

}  // namespace pleat::core
