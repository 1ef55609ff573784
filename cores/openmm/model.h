// A unit's OpenMM objects.
//
// OpenMM turns numbers into text and back through global state that has no lock. So only the main thread may
// serialise, deserialise, or move integrator parameters in or out of a context.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include <openmm/Integrator.h>
#include <openmm/State.h>
#include <openmm/System.h>
#include <openmm/serialization/SerializationNode.h>

#include "pleat/base/files.h"

namespace pleat::core {

// These throw an Error that names the file.
std::unique_ptr<OpenMM::System> read_system(const fs::path& file);
std::unique_ptr<OpenMM::Integrator> read_integrator(const fs::path& file);
/// The state must hold a position for each atom.
OpenMM::State read_state(const fs::path& file, int atoms);

/// The physics of a unit, from which any number of contexts can be made.
class Model {
 public:
  Model(std::unique_ptr<OpenMM::System> system, const OpenMM::Integrator& integrator);

  const OpenMM::System& system() const { return *system_; }
  int atoms() const { return system_->getNumParticles(); }
  std::unique_ptr<OpenMM::Integrator> make_integrator() const;

  /// Seeds the integrator and every force that draws random numbers, for the contexts made from now on.
  void set_seed(int seed);
  /// 0 if the integrator leaves it to chance.
  int integrator_seed() const { return integrator_.getIntProperty("randomSeed", 0); }
  /// The thermostat's temperature in kelvin, if there is a known kind.
  std::optional<double> temperature() const;

 private:
  std::unique_ptr<OpenMM::System> system_;
  OpenMM::SerializationNode integrator_;
};

/// Whether the force only changes the state between steps, as a barostat does, and adds no energy.
bool only_acts_between_steps(const OpenMM::Force& force);

// These two write bzip2, atomically.
void write_state(const fs::path& file, const OpenMM::State& state);
void write_integrator(const fs::path& file, const OpenMM::Integrator& integrator);

}  // namespace pleat::core
