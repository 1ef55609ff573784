// How many units a GPU folds at once.
#pragma once

#include "turn.h"

namespace pleat::engine {

struct Concurrency {
  int units = 1;
  /// Whether the cores run under MPS. The search does so from its first unit on, to spare that one a restart.
  bool shared = false;
};

/// For a slot whose oldest unit is `oldest`.
Concurrency concurrency_for(const Slot& slot, const Unit& oldest);
/// The part of the GPU for each of that many units.
int thread_percent(int units);

/// Counts steps that a core made in `time`, and changes the concurrency once there are enough to judge by.
void measure_concurrency(Turn& turn, Slot& slot, const Unit& oldest, const CoreRun& run, std::int64_t steps,
                         Duration time);
/// A core could not open the device beside the others, so the slot makes do with that many.
void cap_concurrency(Turn& turn, Slot& slot, int units, const Reason& reason);
/// Lets the slot try for more units again, if what stopped it was long ago.
void lift_old_limits(Slot& slot, MonoTime now);
/// Why the slot folds fewer units than it was asked to, or than it might.
std::optional<Reason> why_fewer_units(const Slot& slot);

}  // namespace pleat::engine
