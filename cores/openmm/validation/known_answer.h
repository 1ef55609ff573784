// The known-answer test of one simulation. The answers come from OpenMM's Reference platform.
#pragma once

#include "known_systems.h"
#include "process/session.h"
#include "simulation/simulation.h"
#include "state_tester.h"

namespace pleat::core {

/// Both sides use the same PME grid, so only rounding separates them.
inline constexpr Tolerances kKnownTolerances{.force = 0.5, .energy = 1};

/// Throws a BadState if the simulation fails.
void prove_known_answer(const Session& session, const KnownSystem& known, StateTester& tester,
                        Simulation& simulation);

}  // namespace pleat::core
