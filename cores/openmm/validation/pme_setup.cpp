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

/// Without any, a GPU makes no grid, and its answer about one is whatever was in memory.
bool has_charges(const NonbondedForce& force) {
  for (int i = 0; i < force.getNumParticles(); ++i) {
    double charge = 0;
    double sigma = 0;
    double epsilon = 0;
    if (force.getParticleParameters(i, charge, sigma, epsilon); charge != 0) {
      return true;
    }
  }
  return false;
}

/// Some platforms refuse to answer, as all but Reference do about Coulomb's grid under LJPME.
template <typename Getter>
PmeParameters ask(const NonbondedForce& force, Getter getter, const OpenMM::Context& context,
                  const PmeParameters& otherwise) {
  try {
    PmeParameters answer;
    (force.*getter)(context, answer.alpha, answer.grid[0], answer.grid[1], answer.grid[2]);
    return answer;
  } catch (const std::exception&) {
    return otherwise;
  }
}

}  // namespace

PmeSetup pme_setup_of(const OpenMM::Context& context, bool is_gpu) {
  return gather_setup(context.getSystem(), [&](const NonbondedForce& force) {
    std::array<PmeParameters, 2> both;
    if (has_charges(force)) {
      both[0] = ask(force, &NonbondedForce::getPMEParametersInContext, context,
                    is_gpu ? fast::gpu_pme_parameters(context.getSystem(), force) : PmeParameters{});
    }
    if (force.getNonbondedMethod() == NonbondedForce::LJPME) {
      both[1] = ask(force, &NonbondedForce::getLJPMEParametersInContext, context, {});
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
  if (own[0] != 0) {
    force.setPMEParameters(own[0], length(1), length(2), length(3));
  }
  if (own[4] != 0) {
    force.setLJPMEParameters(own[4], length(5), length(6), length(7));
  }
}

}  // namespace pleat::core
