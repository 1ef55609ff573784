// Whether a state can have come from a unit's dynamics.
#pragma once

#include <cstdint>
#include <optional>

#include "state_survey.h"

namespace pleat::server {

/// The simulated time at each step of a unit, as far as that is known.
struct Timeline {
  double first_ps = 0;
  double last_ps = 0;
  std::int64_t last_step = 0;
  bool even_steps = false;
  /// Without the unit's first state, only `last_ps` is known.
  bool has_start = false;

  /// For a time that may have been rounded to a float.
  bool allows(std::int64_t step, double time_ps) const;
};

/// `state` is `step` steps after `origin`, which is missing if the server has lost it. Throws an Error that
/// says what is impossible about it, as in "has a temperature of ...".
Timeline check_physics(const StateSurvey& state, std::int64_t step, const RunPhysics& physics,
                       const std::optional<Origin>& origin);

}  // namespace pleat::server
