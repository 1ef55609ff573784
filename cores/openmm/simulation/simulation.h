// An OpenMM context on one device. For the main thread only.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pleat/contracts/unitfile/settings.h"

#include "model.h"
#include "platform/devices.h"
#include "snapshot.h"

namespace OpenMM {
class Context;
}

namespace pleat::core {

/// The energies of one step, of the force groups that move the atoms.
struct Energies {
  /// With its energies and parameters, and their derivatives if the system asks for any.
  OpenMM::State state;
  /// In kJ/mol, at each of the listed thermodynamic states.
  std::vector<double> potentials;
};

/// Every error of OpenMM's becomes a BadState.
class Simulation {
 public:
  Simulation(const Model& model, const Target& target);
  ~Simulation();

  const Target& target() const { return target_; }
  const coreapi::Opened& identity() const { return target_.identity; }
  std::int64_t step() const { return step_; }
  double step_ps() const;

  /// Takes all that is portable, except that the step becomes `step`. Returns the names of the parameters and
  /// variables that it has no place for.
  std::vector<std::string> set_state(const Snapshot& snapshot, std::int64_t step);
  void set_positions(const std::vector<OpenMM::Vec3>& positions);
  /// Restores the random streams too if the snapshot was made on the very same set-up, and says whether it
  /// did.
  bool restore(const Snapshot& snapshot);
  void place_virtual_sites();
  void draw_velocities(double kelvin, int seed);
  /// `report` hears each iteration's number and energy.
  void minimize(const unitfile::Minimization& settings, const std::function<void(int, double)>& report);

  void advance(int steps);
  /// Returns once the device has made all but, at most, the last of the steps.
  void wait_for_device();

  /// Takes over all that `source` holds, random streams included. It must differ only in its tuning.
  void copy_from(Simulation& source);
  /// Goes on in the other's context, and leaves it this one.
  void move_into(Simulation& other);

  /// `types` are OpenMM::State's flags.
  OpenMM::State state(int types);
  /// Leaves the parameters as they were.
  Energies energies(const unitfile::EnergySettings& settings);
  /// A CustomIntegrator's global variables.
  std::map<std::string, double> integrator_globals();
  enum class Native { kWith, kWithout };
  Snapshot snapshot(Native native = Native::kWith);
  std::vector<std::vector<int>> molecules();

 private:
  template <typename Call>
  auto guarded(Call call);
  void copy_integrator(Snapshot& snapshot);
  std::string native_checkpoint();
  Node carryover();
  void take_carryover(const Node& saved);
  void make_uneven_steps(int steps);
  void complete_leapfrog();

  Target target_;
  std::string native_tag_;
  bool changes_step_;
  std::int64_t step_ = 0;
  /// For a variable integrator, in picoseconds: the step that led to this state, and the last one that this
  /// context has made. 0 for none.
  double state_step_ps_ = 0;
  double context_step_ps_ = 0;
  bool failed_ = false;
  std::unique_ptr<OpenMM::Integrator> integrator_;
  std::unique_ptr<OpenMM::Context> context_;
};

}  // namespace pleat::core
