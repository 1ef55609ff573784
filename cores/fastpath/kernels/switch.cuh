// OpenMM's switching function.
#pragma once

#include "common.cuh"

namespace pleat::fast {

/// The share of an energy that a switching function keeps, and how fast that falls with the distance.
struct Switch {
  float kept, fall;
};

__forceinline__ Switch switch_at(float r, float start, float cutoff) {
  const float rate = 1 / (cutoff - start);
  const float t = __saturatef(r * rate - start * rate);
  return {1 + t * t * t * (-10 + t * (15 - 6 * t)), 30 * rate * power<2>(t - t * t)};
}

}  // namespace pleat::fast
