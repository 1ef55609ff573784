// A System's Coulomb and Lennard-Jones forces.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include <openmm/System.h>

#include "kernels/layout.h"
#include "model/force_formulas.h"

namespace pleat::fast {

/// A pair that the pair kernel must ignore, and what it has instead.
struct PairException {
  int first = 0, second = 0;
  /// Times Coulomb's constant.
  double charges = 0;
  double sigma = 0, epsilon = 0;
  /// If it or either atom has any.
  std::optional<OffsetRange> offsets;
};

struct Nonbonded {
  double cutoff = 0;
  /// The cutoff, if Lennard-Jones is not switched.
  double switch_distance = 0;
  double alpha = 0;
  std::array<int, 3> grid{};

  /// Times the root of Coulomb's constant.
  std::vector<double> charges;
  std::vector<LennardJones> lennard_jones;
  /// 0 if the atoms' own sizes and strengths are combined, and there is no table.
  int classes = 0;
  std::vector<PairCoefficients> table;

  std::vector<PairException> exceptions;
  bool periodic_exceptions = false;

  std::vector<Offset> offsets;
  /// By the System's numbers.
  std::vector<OffsetAtom> offset_atoms;
  OffsetRange net_charge{};
  /// Of any atom, while each parameter of the Context is no larger than 1 or than its default.
  double largest_charge = 0;

  /// The energy that depends on no position and no parameter is `constant_energy + volume_energy / volume`.
  double constant_energy = 0;
  double volume_energy = 0;
};

/// The PME parameters are those that OpenMM's CUDA platform would choose. Throws Unsupported.
Nonbonded read_nonbonded(const OpenMM::System& system, ForceFormulas& formulas);

}  // namespace pleat::fast
