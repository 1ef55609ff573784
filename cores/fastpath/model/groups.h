// Groups of atoms that constraints and virtual sites tie together, as kernels/integrate.cu reads them.
#pragma once

#include <string>
#include <vector>

#include <openmm/System.h>

#include "kernels/layout.h"

namespace pleat::fast {

struct GroupLayout {
  /// Defines each shape, and `Shapes`.
  std::string source;
  std::vector<Row> rows;
  /// The System's number for each of the kernels' atoms, and the reverse.
  std::vector<int> system_indices;
  std::vector<int> kernel_indices;
  /// A group's squared lengths, and then its sites' weights.
  std::vector<double> parameters;

  /// Takes a value for each atom from the System's order to the kernels'.
  template <typename Value>
  std::vector<Value> reordered(const std::vector<Value>& values) const {
    std::vector<Value> result;
    result.reserve(values.size());
    for (const int atom : system_indices) {
      result.push_back(values[atom]);
    }
    return result;
  }
};

/// Throws Unsupported if a group is too large for one thread.
GroupLayout make_groups(const OpenMM::System& system);

}  // namespace pleat::fast
