// An OpenMM context on one device. For the main thread only.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pleat/unitfile/settings.h"

#include "devices.h"
#include "model.h"
#include "snapshot.h"

namespace OpenMM {
class Context;
}

namespace pleat::core {

/// Every error of OpenMM's becomes a BadState.
class Simulation {
 public:
  Simulation(const Model& model, const Target& target);
  ~Simulation();

  const coreapi::Opened& identity() const { return identity_; }
  std::int64_t step() const { return step_; }
  double step_ps() const;

  /// Takes all that the state holds, except that the step becomes `step`.
  void set_state(const OpenMM::State& state, std::int64_t step);
  /// Restores the random streams too if the snapshot was made on the very same set-up, and says whether it
  /// did.
  bool restore(const Snapshot& snapshot);
  void place_virtual_sites();
  void draw_velocities(double kelvin, int seed);
  /// `report` hears each iteration's number and energy.
  void minimize(const unitfile::Minimization& settings, const std::function<void(int, double)>& report);

  void advance(int steps);

  /// `types` are OpenMM::State's flags.
  OpenMM::State state(int types);
  /// A CustomIntegrator's global variables.
  std::map<std::string, double> integrator_globals();
  Snapshot snapshot();
  std::vector<std::vector<int>> molecules();

 private:
  template <typename Call>
  auto guarded(Call call);

  coreapi::Opened identity_;
  std::string native_tag_;
  std::int64_t step_ = 0;
  bool failed_ = false;
  std::unique_ptr<OpenMM::Integrator> integrator_;
  std::unique_ptr<OpenMM::Context> context_;
};

}  // namespace pleat::core
