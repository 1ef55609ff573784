#include "model/simulation_model.h"

#include <algorithm>

#include <OpenMM.h>

#include "support.h"

namespace pleat::fast {
namespace {

/// In nm. With less, lists would be rebuilt at every step, and a barostat would soon leave no room at all.
constexpr double kLeastBuffer = 0.1;

ContextUpdate read_update(const OpenMM::System& system) {
  const std::vector<const OpenMM::MonteCarloBarostat*> barostats =
      forces_of<OpenMM::MonteCarloBarostat>(system);
  if (barostats.size() > 1) {
    lack("systems with more than one barostat");
  }
  if (!barostats.empty() && !barostats.front()->getScaleMoleculesAsRigid()) {
    lack("a barostat that scales atoms instead of molecules");
  }
  return {.removes_drift = !forces_of<OpenMM::CMMotionRemover>(system).empty(),
          .barostat_interval = barostats.empty() ? 0 : barostats.front()->getFrequency()};
}

unsigned read_seed(const OpenMM::System& system, const OpenMM::Integrator& integrator) {
  int seed = 0;
  for (const OpenMM::MonteCarloBarostat* barostat : forces_of<OpenMM::MonteCarloBarostat>(system)) {
    seed = barostat->getRandomNumberSeed();
  }
  if (const auto* langevin = dynamic_cast<const OpenMM::LangevinMiddleIntegrator*>(&integrator)) {
    seed = langevin->getRandomNumberSeed();
  } else if (const auto* custom = dynamic_cast<const OpenMM::CustomIntegrator*>(&integrator)) {
    seed = custom->getRandomNumberSeed();
  }
  return seed != 0 ? seed : osrngseed();
}

}  // namespace

SimulationModel read_model(const OpenMM::System& system, const OpenMM::Integrator& integrator,
                           const Globals& parameters, std::vector<std::vector<int>> molecules) {
  check_kinds(system, integrator);
  std::array<OpenMM::Vec3, 3> vectors;
  system.getDefaultPeriodicBoxVectors(vectors[0], vectors[1], vectors[2]);
  ForceFormulas formulas;
  SimulationModel model{.nonbonded = read_nonbonded(system, formulas),
                        .groups = make_groups(system),
                        .program = read_program(integrator, parameters),
                        .update = read_update(system),
                        .default_box = make_box(vectors[0], vectors[1], vectors[2]),
                        .molecules = std::move(molecules),
                        .seed = read_seed(system, integrator)};
  if (room_for_buffer(model.default_box, model.nonbonded.cutoff) < kLeastBuffer) {
    lack("boxes narrower than twice the cutoff and {} nm", 2 * kLeastBuffer);
  }
  model.bonded = read_bonded(system, model.nonbonded, formulas);
  model.interaction_groups =
      read_interaction_groups(system, model.nonbonded.cutoff, model.groups.kernel_indices, formulas);
  model.formulas = std::move(formulas);
  for (int atom = 0; atom < system.getNumParticles(); ++atom) {
    model.masses.push_back(system.getParticleMass(atom));
  }
  return model;
}

Box make_box(const OpenMM::Vec3& a, const OpenMM::Vec3& b, const OpenMM::Vec3& c) {
  return make_box({a[0], b[0], b[1], c[0], c[1], c[2]});
}

double room_for_buffer(const Box& box, double cutoff) {
  return 0.499 / std::max({box.inverse_width.x, box.inverse_width.y, box.inverse_width.z}) - cutoff;
}

}  // namespace pleat::fast
