#include "model.h"

#include <algorithm>

#include <openmm/AndersenThermostat.h>
#include <openmm/CMMotionRemover.h>
#include <openmm/CompoundIntegrator.h>
#include <openmm/MonteCarloAnisotropicBarostat.h>
#include <openmm/MonteCarloBarostat.h>
#include <openmm/MonteCarloFlexibleBarostat.h>
#include <openmm/MonteCarloMembraneBarostat.h>

namespace pleat::core {
namespace {

template <typename Kind, typename Force, typename Visit>
bool visit_as(Force& force, Visit& visit) {
  auto* found = dynamic_cast<std::conditional_t<std::is_const_v<Force>, const Kind, Kind>*>(&force);
  if (found != nullptr) {
    visit(*found);
  }
  return found != nullptr;
}

/// Calls `visit` if the force is a thermostat or a barostat, and says whether it did.
template <typename Force, typename Visit>
bool visit_bath(Force& force, Visit visit) {
  return visit_as<OpenMM::AndersenThermostat>(force, visit) ||
         visit_as<OpenMM::MonteCarloBarostat>(force, visit) ||
         visit_as<OpenMM::MonteCarloAnisotropicBarostat>(force, visit) ||
         visit_as<OpenMM::MonteCarloFlexibleBarostat>(force, visit) ||
         visit_as<OpenMM::MonteCarloMembraneBarostat>(force, visit);
}

/// A node keeps the first value that a property is given, so it has to be made anew.
void seed_integrator(Node& node, int seed) {
  Node seeded;
  seeded.setName(node.getName());
  for (const auto& [name, value] : node.getProperties()) {
    seeded.setStringProperty(name, name == "randomSeed" ? std::to_string(seed) : value);
  }
  seeded.getChildren() = std::move(node.getChildren());
  node = std::move(seeded);
}

}  // namespace

std::unique_ptr<OpenMM::System> read_system(const fs::path& file) {
  std::unique_ptr<OpenMM::System> system = decode_object<OpenMM::System>(read_nodes(file, "System"), file);
  if (system->getNumParticles() == 0) {
    throw Error("{} has no particles", file.filename().string());
  }
  return system;
}

std::unique_ptr<OpenMM::Integrator> read_integrator(const fs::path& file) {
  return decode_object<OpenMM::Integrator>(read_nodes(file, "Integrator"), file);
}

OpenMM::Integrator& select_member(OpenMM::Integrator& integrator, const std::vector<int>& member) {
  OpenMM::Integrator* at = &integrator;
  for (const int index : member) {
    auto& compound = dynamic_cast<OpenMM::CompoundIntegrator&>(*at);
    compound.setCurrentIntegrator(index);
    at = &compound.getIntegrator(index);
  }
  return *at;
}

Model::Model(std::unique_ptr<OpenMM::System> system, const OpenMM::Integrator& integrator,
             unitfile::Dynamics dynamics)
    : system_(std::move(system)),
      integrator_(encode_object("Integrator", integrator)),
      dynamics_(std::move(dynamics)) {}

std::unique_ptr<OpenMM::Integrator> Model::make_integrator() const {
  return std::unique_ptr<OpenMM::Integrator>(integrator_.decodeObject<OpenMM::Integrator>());
}

void Model::set_seed(int seed) {
  // A context has one generator, and refuses two different seeds for it.
  seed_integrator(integrator_, seed);
  for (int i = 0; i < system_->getNumForces(); ++i) {
    visit_bath(system_->getForce(i), [&](auto& bath) { bath.setRandomNumberSeed(seed); });
  }
}

double Model::hottest_bath() const {
  double hottest = dynamics_.temperatures.empty() ? 0 : dynamics_.temperatures.back();
  for (int i = 0; i < system_->getNumForces(); ++i) {
    visit_bath(system().getForce(i),
               [&](const auto& bath) { hottest = std::max(hottest, bath.getDefaultTemperature()); });
  }
  return hottest;
}

bool only_acts_between_steps(const OpenMM::Force& force) {
  return visit_bath(force, [](const auto&) {}) ||
         dynamic_cast<const OpenMM::CMMotionRemover*>(&force) != nullptr;
}

}  // namespace pleat::core
