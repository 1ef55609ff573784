#include "pme_setup.h"

#include "fastpath/pme_grid.h"

namespace pleat::core {
namespace {

using fast::PmeParameters;
using OpenMM::NonbondedForce;

constexpr std::size_t kNumbersForForce = 8;

template <typename Choose>
PmeSetup gather_setup(const OpenMM::System& system, const Choose& choose) {
  PmeSetup setup;
  for (int i = 0; i < system.getNumForces(); ++i) {
    if (const NonbondedForce* force = with_pme(system.getForce(i))) {
      for (const PmeParameters& each : choose(*force)) {
        setup.push_back(each.alpha);
        setup.insert(setup.end(), each.grid.begin(), each.grid.end());
      }
    }
  }
  return setup;
}

}  // namespace

PmeSetup pme_setup_of(const OpenMM::Context& context) {
  return gather_setup(context.getSystem(), [&](const NonbondedForce& force) {
    std::array<PmeParameters, 2> both;
    auto& [coulomb, dispersion] = both;
    force.getPMEParametersInContext(context, coulomb.alpha, coulomb.grid[0], coulomb.grid[1],
                                    coulomb.grid[2]);
    if (force.getNonbondedMethod() == NonbondedForce::LJPME) {
      force.getLJPMEParametersInContext(context, dispersion.alpha, dispersion.grid[0], dispersion.grid[1],
                                        dispersion.grid[2]);
    }
    return both;
  });
}

PmeSetup likely_pme_setup(const OpenMM::System& system) {
  return gather_setup(system, [&](const NonbondedForce& force) {
    return std::array{fast::gpu_pme_parameters(system, force), PmeParameters{}};
  });
}

const NonbondedForce* with_pme(const OpenMM::Force& force) {
  const auto* nonbonded = dynamic_cast<const NonbondedForce*>(&force);
  const bool has_grid = nonbonded != nullptr && (nonbonded->getNonbondedMethod() == NonbondedForce::PME ||
                                                 nonbonded->getNonbondedMethod() == NonbondedForce::LJPME);
  return has_grid ? nonbonded : nullptr;
}

void pin_pme(NonbondedForce& force, const PmeSetup& setup, std::size_t index) {
  if (setup.size() < (index + 1) * kNumbersForForce) {
    return;
  }
  const double* own = &setup[index * kNumbersForForce];
  const auto length = [own](int place) { return static_cast<int>(own[place]); };
  force.setPMEParameters(own[0], length(1), length(2), length(3));
  if (own[4] != 0) {
    force.setLJPMEParameters(own[4], length(5), length(6), length(7));
  }
}

}  // namespace pleat::core
