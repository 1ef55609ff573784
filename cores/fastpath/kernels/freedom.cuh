// What an integrator's formulas see. The host writes each formula as a type with `kDrawsGaussian`,
// `kDrawsUniform` and `apply`, and lists them in `Formulas`. `KineticEnergy` has `value` instead.
#pragma once

#include "constraints.cuh"
#include "sites.cuh"

namespace pleat::fast {

/// One degree of freedom.
struct Freedom {
  double x;
  Mixed v;
  Mixed f;
  Mixed inverse_mass;
  float gaussian, uniform;
  /// One more than there are, since an array cannot be empty.
  double variables[kVariables + 1];
};

}  // namespace pleat::fast
