#include "model/nonbonded.h"

#include <numbers>

#include <openmm/CustomNonbondedForce.h>
#include <openmm/NonbondedForce.h>
#include <openmm/internal/NonbondedForceImpl.h>
#include <openmm/reference/SimTKOpenMMRealType.h>

#include "model/offsets.h"
#include "model/pair_table.h"
#include "pme_grid.h"
#include "support.h"

namespace pleat::fast {
namespace {

using OpenMM::NonbondedForce;

const NonbondedForce& only_nonbonded_force(const OpenMM::System& system) {
  const std::vector<const NonbondedForce*> forces = forces_of<NonbondedForce>(system);
  if (forces.size() != 1) {
    lack("systems with {} NonbondedForce", forces.empty() ? "no" : "more than one");
  }
  const NonbondedForce& force = *forces.front();
  if (force.getNonbondedMethod() != NonbondedForce::PME) {
    lack("nonbonded methods other than PME");
  }
  if (!force.getIncludeDirectSpace()) {
    lack("a NonbondedForce without its direct space");
  }
  return force;
}

void read_particles(const NonbondedForce& force, Nonbonded& result) {
  for (int atom = 0; atom < force.getNumParticles(); ++atom) {
    double charge = 0;
    double sigma = 0;
    double epsilon = 0;
    force.getParticleParameters(atom, charge, sigma, epsilon);
    result.charges.push_back(charge * std::sqrt(ONE_4PI_EPS0));
    result.largest_charge = std::max(result.largest_charge, std::abs(result.charges.back()));
    result.lennard_jones.push_back(
        {static_cast<float>(sigma / 2), static_cast<float>(2 * std::sqrt(epsilon))});
  }
  result.periodic_exceptions = force.getExceptionsUsePeriodicBoundaryConditions();
  result.exceptions.resize(force.getNumExceptions());
  for (int index = 0; PairException & pair : result.exceptions) {
    force.getExceptionParameters(index++, pair.first, pair.second, pair.charges, pair.sigma, pair.epsilon);
    pair.charges *= ONE_4PI_EPS0;
  }
}

/// The grid's energy of each charge with itself is taken back here, and so is that of each excluded pair at
/// no distance. The two nearly cancel, which single precision would not show. What has offsets is left to
/// the kernels.
void add_ewald_energies(Nonbonded& result) {
  long double total = 0;
  long double products = 0;
  for (const double charge : result.charges) {
    total += charge;
    products += charge * charge / 2;
  }
  for (const OffsetAtom& each : result.offset_atoms) {
    products -= result.charges[each.atom] * result.charges[each.atom] / 2;
  }
  for (const PairException& pair : result.exceptions) {
    products += pair.offsets ? 0 : result.charges[pair.first] * result.charges[pair.second];
  }
  result.constant_energy -= static_cast<double>(products) * 2 * result.alpha * std::numbers::inv_sqrtpi;
  if (result.offset_atoms.empty()) {
    // A net charge is neutralised by a uniform background.
    result.volume_energy -=
        static_cast<double>(total * total) * std::numbers::pi / (2 * result.alpha * result.alpha);
  }
}

}  // namespace

Nonbonded read_nonbonded(const OpenMM::System& system, ForceFormulas& formulas) {
  const NonbondedForce& force = only_nonbonded_force(system);
  const PmeParameters pme = gpu_pme_parameters(system, force);
  Nonbonded result{.cutoff = force.getCutoffDistance(), .alpha = pme.alpha, .grid = pme.grid};
  result.switch_distance = force.getUseSwitchingFunction() ? force.getSwitchingDistance() : result.cutoff;
  read_particles(force, result);
  read_offsets(force, formulas, result);
  add_ewald_energies(result);
  if (force.getUseDispersionCorrection()) {
    result.volume_energy += OpenMM::NonbondedForceImpl::calcDispersionCorrection(system, force);
  }
  std::vector<const OpenMM::CustomNonbondedForce*> custom = forces_of<OpenMM::CustomNonbondedForce>(system);
  std::erase_if(custom, [](const auto* each) { return each->getNumInteractionGroups() > 0; });
  if (custom.size() > 1) {
    lack("systems with more than one CustomNonbondedForce that has no interaction groups");
  }
  if (!custom.empty()) {
    add_pair_table(*custom.front(), force, result);
  }
  return result;
}

}  // namespace pleat::fast
