// What a slot's rules say at this moment: whether it may fold, how hard, and what must be watched to tell.
#pragma once

#include "calendar.h"
#include "scheduling/scheduler.h"
#include "turn.h"

namespace pleat::engine {

// Each of these needs a slot that has a spec.

Calendar calendar_of(const State& state, const Slot& slot);
/// The pause that a person asked for, which may have an end.
Hindrance pause_by_user(const State& state, const Slot& slot, Now now);
std::optional<Hindrance> hindrance_by_rules(const State& state, const Slot& slot, Now now);
/// The usage that the rules allow, heat apart.
int usage_ceiling(const State& state, const Slot& slot, Now now);
int usage_percent(const State& state, const Slot& slot, Now now);
/// The share of its scheduled time that the slot can expect to get, going by the last days.
double open_share(const Slot& slot);
/// Adds the usage, the readings and the notes.
void describe_rules(const State& state, const Slot& slot, Now now, SlotStatus& status);

/// Whether nobody has been at the machine for `idle_time`; nothing if that cannot be known.
std::optional<bool> is_idle_for(const State& state, Duration idle_time, Now now);

/// Ends a pause that has run its time, and counts and logs what the rules do.
void follow_rules(Turn& turn, Slot& slot);
/// Tells the slot's cores their usage, and the daemon what to watch and hold.
void apply_usage_and_needs(Turn& turn, Slot& slot);
/// After a sleep, a GPU must prove itself again before it folds.
void distrust_gpus(Turn& turn);

}  // namespace pleat::engine
