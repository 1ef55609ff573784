// The PME parameters of OpenMM's GPU platforms. The fast path computes with them, and the core tests with
// them.
#pragma once

#include <array>

#include <openmm/NonbondedForce.h>
#include <openmm/internal/NonbondedForceImpl.h>

namespace pleat::fast {

struct PmeParameters {
  double alpha = 0;
  std::array<int, 3> grid{};
};

/// The grid follows the System's default box, and is rounded up to lengths with no prime factor above 7.
inline PmeParameters gpu_pme_parameters(const OpenMM::System& system, const OpenMM::NonbondedForce& force) {
  PmeParameters result;
  auto& [a, b, c] = result.grid;
  OpenMM::NonbondedForceImpl::calcPMEParameters(system, force, result.alpha, a, b, c, false);
  const auto is_smooth = [](int length) {
    for (const int factor : {2, 3, 5, 7}) {
      while (length > 1 && length % factor == 0) {
        length /= factor;
      }
    }
    return length == 1;
  };
  for (int& length : result.grid) {
    while (!is_smooth(length)) {
      ++length;
    }
  }
  return result;
}

}  // namespace pleat::fast
