// The part of a pair's Coulomb interaction that PME's grid supplies: erf(alpha r) / r, and its force. Within
// the cutoff both are smooth in r^2, and the host fits them with the polynomials `GridForce` and
// `GridEnergy`.
#pragma once

#include "common.cuh"

namespace pleat::fast {

/// The limit of erf(alpha r) / r at r = 0.
constexpr float kGridEnergyAtZero = static_cast<float>(1.1283791670955126 * kAlpha);
constexpr float kCutoffSquared = static_cast<float>(kExactCutoff * kExactCutoff);

template <typename Polynomial>
__forceinline__ float evaluate_polynomial(float r_squared) {
  const float offset = r_squared - Polynomial::kCentre;
  float sum = 0;
  unrolled<Polynomial::kTerms>([&](auto term) {
    constexpr float kCoefficient = Polynomial::coefficient(term);
    sum = term == 0 ? kCoefficient : sum * offset + kCoefficient;
  });
  return sum;
}

/// The force over r.
__forceinline__ float grid_force(float r_squared) {
  return evaluate_polynomial<GridForce>(r_squared);
}

/// The energy, less `kGridEnergyAtZero`.
__forceinline__ float grid_energy(float r_squared) {
  return r_squared * evaluate_polynomial<GridEnergy>(r_squared);
}

}  // namespace pleat::fast
