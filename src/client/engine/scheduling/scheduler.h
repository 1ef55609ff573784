// Decides what each slot should be doing and, when that is not folding, why. It changes nothing.
#pragma once

#include "pleat/client/engine/state.h"
#include "pleat/client/engine/status.h"

#include "gpu_sharing/concurrency.h"

namespace pleat::engine {

/// Why a slot may not use its device.
struct Hindrance {
  SlotState state = SlotState::kReady;
  Reason reason;
  std::optional<MonoTime> until;
};

struct Allocation {
  /// The unit that the slot works towards, whether or not it may run now.
  const Unit* unit = nullptr;
  /// That one, and those that share the device with it.
  std::vector<const Unit*> active_units;
  /// Those that follow, once they are worth getting ready.
  std::vector<const Unit*> next;
  /// The unit whose project sets the concurrency. Unlike the first, it stays the same until it ends.
  const Unit* oldest = nullptr;
  Concurrency concurrency;
  /// For the cores of `active_units`, as in CoreRun.
  int thread_percent = 0;
  std::optional<Hindrance> hindrance;
  /// The lab to ask, if the slot wants work.
  std::optional<LabId> lab_to_ask;
};

Allocation allocate(const State& state, const Slot& slot, Now now);

/// Counts the units at hand, and one that is awaited.
bool is_at_max_units(const State& state, const Slot& slot);
/// Whether it was told to finish, is retiring, or has reached max-units.
bool takes_no_more_work(const State& state, const Slot& slot);
bool has_device(const Slot& slot);
/// Whether the slot's device is missing or under suspicion, so that its units are better off elsewhere.
bool is_broken(const Slot& slot);
/// Whether the device has yet to prove itself with the unit's core.
bool needs_self_test(const State& state, const Slot& slot, const Unit& unit);

}  // namespace pleat::engine
