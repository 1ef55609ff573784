// A unit's OpenMM objects.
//
// OpenMM turns numbers into text and back through global state that has no lock. So only the main thread may
// serialise, deserialise, or move integrator parameters in or out of a context.
#pragma once

#include <memory>
#include <vector>

#include <openmm/Integrator.h>
#include <openmm/System.h>

#include "pleat/contracts/unitfile/dynamics.h"

#include "input/xml_nodes.h"

namespace pleat::core {

// These throw an Error that names the file.
std::unique_ptr<OpenMM::System> read_system(const fs::path& file);
std::unique_ptr<OpenMM::Integrator> read_integrator(const fs::path& file);

/// Makes that member of a CompoundIntegrator current, and returns it. Any other integrator is its own member.
OpenMM::Integrator& select_member(OpenMM::Integrator& integrator, const std::vector<int>& member);

/// The physics of a unit, from which any number of contexts can be made.
class Model {
 public:
  Model(std::unique_ptr<OpenMM::System> system, const OpenMM::Integrator& integrator,
        unitfile::Dynamics dynamics = {});

  const OpenMM::System& system() const { return *system_; }
  const unitfile::Dynamics& dynamics() const { return dynamics_; }
  int atoms() const { return system_->getNumParticles(); }
  std::unique_ptr<OpenMM::Integrator> make_integrator() const;

  /// Seeds the integrator and every force that draws random numbers, for the contexts made from now on.
  void set_seed(int seed);
  /// 0 if the integrator leaves it to chance.
  int integrator_seed() const { return integrator_.getIntProperty("randomSeed", 0); }
  /// The highest temperature that a thermostat or barostat has, in kelvin; 0 if there is none.
  double hottest_bath() const;

 private:
  std::unique_ptr<OpenMM::System> system_;
  Node integrator_;
  unitfile::Dynamics dynamics_;
};

/// Whether the force only changes the state between steps, as a barostat does, and adds no energy.
bool only_acts_between_steps(const OpenMM::Force& force);

}  // namespace pleat::core
