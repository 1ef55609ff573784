// A simulation at one step, copied off the device.
#pragma once

#include <cstdint>
#include <string>

#include <openmm/State.h>

#include "input/xml_nodes.h"
#include "validation/pme_setup.h"

namespace pleat::core {

struct PerDofVariable {
  std::string name;
  std::vector<OpenMM::Vec3> values;
};

struct Snapshot {
  /// Positions, velocities, box, parameters, step and time, with the forces and energies that the device
  /// computed for them, so that the host can test it later.
  OpenMM::State state;
  /// The integrator's variables, as a State holds them. A State holds numbers as text, which takes long to
  /// write, so those that a CustomIntegrator has for each degree of freedom are kept apart.
  Node integrator;
  std::vector<PerDofVariable> variables;
  /// What OpenMM saves nowhere: a step size that the integrator has changed, and each barostat's progress.
  Node carryover;
  PmeSetup pme;
  /// OpenMM's own checkpoint, which adds the random streams and is valid only where `native_tag` is the same.
  std::string native;
  std::string native_tag;

  std::int64_t step() const { return state.getStepCount(); }
  /// Roughly, in memory.
  std::size_t bytes() const;
};

/// `type` is one of OpenMM::State's flags.
inline bool holds(const OpenMM::State& state, int type) {
  return (state.getDataTypes() & type) != 0;
}

/// With the state's step, time, box, positions and any velocities.
OpenMM::State::StateBuilder copy_motion(const OpenMM::State& state);

/// Of a CompoundIntegrator's variables, the current member's; of any other's, all.
const Node& current_variables(const Node& variables);

}  // namespace pleat::core
