// How the card runs on without the host, and stops by itself before it could miss a pair.
//
// A list holds every pair that was within its radius R. If the box has since been scaled by s, and no atom
// has moved farther than D apart from that scaling, two atoms that are not in it are at least s (R - 2 D)
// apart. Every evaluation tests that against the cutoff. If the test fails, or a list was cut short, it halts
// the card: all later kernels return at once, until the host has built a new list and launched them again.
#pragma once

#include "common.cuh"

namespace pleat::fast {

/// Far more than the rounding of any distance, in nm.
constexpr float kRoundingMargin = 1e-4F;

inline bool is_stopped(const Control& control) {
  return (control.halted | static_cast<int>(control.fault)) != 0;
}

/// Nothing that this reads changes during an evaluation, so all its threads agree.
inline bool references_are_fit(const Control& control) {
  const ListState& list = control.list;
  return (control.fault == Fault::kNone) &
         (list.scale * (list.radius - 2 * sqrtf(list.moved_squared)) >= kCutoff + kRoundingMargin);
}

inline bool list_is_fit(const Control& control) {
  return references_are_fit(control) & (control.list.overflow == 0);
}

/// Publishes what the latest pass has counted and summed. One warp runs it between any two passes. To run it
/// twice does no harm.
inline void complete_pass(const Arrays& arrays) {
  Control& control = *arrays.control;
  const bool has_momentum = control.has_momentum != 0;
  Double3 drift = control.drift;
  if (has_momentum) {
    unrolled<3>([&](auto axis) {
      component<axis>(drift) = take_sum(arrays, kMomentumSum + axis) * arrays.inverse_total_mass;
    });
  }
  __syncwarp();
  if (lane_index() == 0) {
    control.drift = drift;
    control.has_momentum = 0;
    control.draws = control.next_draws;
  }
}

/// One warp of each evaluation runs this.
inline void admit_evaluation(const Arrays& arrays) {
  Control& control = *arrays.control;
  if (control.halted != 0) {
    return;
  }
  complete_pass(arrays);
  if (lane_index() != 0) {
    return;
  }
  if (list_is_fit(control)) {
    control.evaluations += 1;
  } else {
    control.halted = 1;
    *arrays.alarm = 1;
  }
}

}  // namespace pleat::fast
