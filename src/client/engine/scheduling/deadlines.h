// Weighs a unit's work against the hours that the slot's rules leave before its deadline.
#pragma once

#include "turn.h"

namespace pleat::engine {

/// For the server, which then offers only what fits.
int hours_per_week(const State& state, const Slot& slot, Now now);
/// Why the slot should not take what it was offered, if that is so.
std::optional<Reason> why_too_long(const State& state, const Slot& slot, const UnitTerms& terms, Now now);
/// Learns the unit's speed from the run's newest progress.
void measure_pace(Turn& turn, CoreRun& run);
/// Marks the unit to leave once it has been hopeless for a while.
void give_up_if_hopeless(Turn& turn, Unit& unit);

}  // namespace pleat::engine
