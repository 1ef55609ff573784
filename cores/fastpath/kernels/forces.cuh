// Forces are summed as integers, so that the result does not depend on the order of the threads.
//
// 32 bits take half the traffic of 64, and at this scale round far less than single precision does. They hold
// 32 of the largest contributions that go to them. Larger ones, which a sound simulation seldom has, are
// summed apart.
#pragma once

#include "common.cuh"

namespace pleat::fast {

constexpr int kForceBits = 13;
constexpr float kForceSteps = 1 << kForceBits;
/// In kJ/mol/nm.
constexpr float kLargeForce = 8192;

/// False for NaN too.
inline bool is_ordinary(const Float3& force) {
  return fabsf(force.x) + fabsf(force.y) + fabsf(force.z) < kLargeForce;
}

inline Vector<int> to_steps(const Float3& force) {
  return {__float2int_rn(force.x * kForceSteps), __float2int_rn(force.y * kForceSteps),
          __float2int_rn(force.z * kForceSteps)};
}

inline void add_steps(const Arrays& arrays, int slot, const Vector<int>& steps) {
  using Word = unsigned long long;
  atomicAdd(&arrays.forces[slot].xy, (static_cast<Word>(steps.y) << 32) + static_cast<Word>(steps.x));
  atomicAdd(&arrays.forces[slot].z, steps.z);
}

inline void add_large_force(const Arrays& arrays, int slot, const Float3& force) {
  arrays.forces[slot].has_large = 1;
  unrolled<3>([&](auto axis) {
    add_exactly<kForceBits>(component<axis>(arrays.large_forces[slot]), component<axis>(force));
  });
}

inline void add_force(const Arrays& arrays, int slot, const Float3& force) {
  if (is_ordinary(force)) {
    add_steps(arrays, slot, to_steps(force));
  } else {
    add_large_force(arrays, slot, force);
  }
}

inline Float3 ordinary_force(const ForceSum& sum) {
  const auto x = static_cast<int>(sum.xy);
  const auto y = static_cast<int>((sum.xy - static_cast<unsigned long long>(x)) >> 32);
  return convert<float>(Vector<int>{x, y, sum.z}) * (1 / kForceSteps);
}

/// A sum that fills half the range may be near to wrapping round.
inline bool is_trustworthy(const Float3& ordinary) {
  return fmaxf(fmaxf(fabsf(ordinary.x), fabsf(ordinary.y)), fabsf(ordinary.z)) < (1 << 30) / kForceSteps;
}

}  // namespace pleat::fast
