// Decides what each slot should be doing and, when that is not folding, why. It changes nothing.
#pragma once

#include "pleat/engine/state.h"
#include "pleat/engine/status.h"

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
  std::optional<Hindrance> hindrance;
  /// With neither a unit nor a hindrance, the slot should ask for work.
  bool wants_work() const { return unit == nullptr && !hindrance; }
};

Allocation allocate(const State& state, const Slot& slot, Now now);

bool has_device(const Slot& slot);
/// Whether the slot's device is missing or under suspicion, so that its units are better off elsewhere.
bool is_broken(const Slot& slot);
/// Whether the device has yet to prove itself with the unit's core.
bool needs_self_test(const State& state, const Slot& slot, const Unit& unit);

}  // namespace pleat::engine
