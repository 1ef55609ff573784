// Each CustomNonbondedForce that has interaction groups, as kernels/interaction_groups.cu reads them.
#pragma once

#include "kernels/layout.h"
#include "model/force_formulas.h"

namespace pleat::fast {

/// Atoms have the kernels' numbers.
struct InteractionGroups {
  /// The kernel's type for each force.
  std::vector<std::string> kinds;
  /// Defines those types.
  std::string source;
  std::vector<GroupedAtom> atoms;
  std::vector<float> parameters;
  std::vector<Seeker> seekers;
  std::vector<int> exclusions;
  std::vector<PairClass> classes;
  std::vector<QuadraturePoint> quadrature;
};

/// `cutoff` is the NonbondedForce's. Throws Unsupported.
InteractionGroups read_interaction_groups(const OpenMM::System& system, double cutoff,
                                          const std::vector<int>& kernel_indices, ForceFormulas& formulas);

}  // namespace pleat::fast
