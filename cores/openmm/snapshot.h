// A simulation at one step, copied off the device.
#pragma once

#include <cstdint>
#include <string>

#include <openmm/State.h>
#include <openmm/serialization/SerializationNode.h>

#include "pme_setup.h"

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
  OpenMM::SerializationNode integrator;
  std::vector<PerDofVariable> variables;
  PmeSetup pme;
  /// OpenMM's own checkpoint, which adds the random streams and is valid only where `native_tag` is the same.
  std::string native;
  std::string native_tag;

  std::int64_t step() const { return state.getStepCount(); }
  /// Roughly, in memory.
  std::size_t bytes() const;
};

/// All that another platform or the next generation needs, and the energies. For the main thread only.
OpenMM::State portable_state(const Snapshot& snapshot);

}  // namespace pleat::core
