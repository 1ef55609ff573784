#include "scheduler.h"

#include <tuple>

#include <fmt/core.h>

#include "turn.h"

namespace pleat::engine {
namespace {

/// Units that wait for a server, beyond which a slot takes no more.
constexpr int kMaxBacklog = 3;
/// Failed tries after which a download no longer keeps its slot from other work.
constexpr int kStuckDownload = 6;

bool is_leaving(const Unit& unit) {
  return unit.delivery || unit.expired;
}

bool is_stuck(const Unit& unit) {
  return unit.phase == Phase::kDownloading && unit.backoff.failures >= kStuckDownload;
}

/// The unit that is already running, else the one that is furthest along, else the most urgent.
const Unit* next_unit(const State& state, const Slot& slot) {
  const auto rank = [&](const Unit& unit) {
    return std::tuple(run_of(state, unit.terms.id) == nullptr, unit.phase != Phase::kReady,
                      unit.terms.deadline);
  };
  const Unit* best = nullptr;
  for (const auto& [id, unit] : state.units) {
    if (unit.slot == slot.id && unit.terms.type == slot.spec->type && !is_leaving(unit) && !is_stuck(unit) &&
        (best == nullptr || rank(unit) < rank(*best))) {
      best = &unit;
    }
  }
  return best;
}

/// Units that are finished, or on their way to it.
int units_taken(const State& state, const Slot& slot) {
  int count = slot.finished + (slot.requesting ? 1 : 0);
  for (const auto& [id, unit] : state.units) {
    count +=
        unit.slot == slot.id && unit.delivery.value_or(Delivery::kFinished) == Delivery::kFinished ? 1 : 0;
  }
  return count;
}

bool reached_max_units(const State& state, const Slot& slot) {
  int total = 0;
  for (const auto& [id, other] : state.slots) {
    total += state.policy.max_units > 0 ? units_taken(state, other) : 0;
  }
  return (state.policy.max_units > 0 && total >= state.policy.max_units) ||
         (slot.spec->max_units > 0 && units_taken(state, slot) >= slot.spec->max_units);
}

std::optional<Hindrance> hindrance_to_running(const State& state, const Slot& slot, Now now) {
  if (state.shutting_down) {
    return Hindrance{SlotState::kStopping, {"the daemon is shutting down"}};
  }
  if (slot.spec->unavailable) {
    return Hindrance{SlotState::kDisabled, *slot.spec->unavailable};
  }
  if (slot.intent == Intent::kPause) {
    return Hindrance{SlotState::kPaused, {"paused by user", "Run pleatctl unpause"}};
  }
  if (slot.fault.waiting(now)) {
    return Hindrance{SlotState::kFailed, slot.fault.reason, slot.fault.until};
  }
  return std::nullopt;
}

/// Why the slot will take no more work, whatever the servers and the device do.
std::optional<Hindrance> end_of_work(const State& state, const Slot& slot) {
  if (slot.intent == Intent::kFinish) {
    return Hindrance{SlotState::kPaused, {"finished its last unit, as asked", "Run pleatctl unpause"}};
  }
  if (slot.spec->retiring) {
    return Hindrance{SlotState::kDisabled, {"this slot takes no more work"}};
  }
  if (!slot.requesting && reached_max_units(state, slot)) {
    return Hindrance{SlotState::kPaused, {"max-units is reached", "Raise max-units, or restart pleatd"}};
  }
  return std::nullopt;
}

std::optional<Hindrance> hindrance_to_fetching(const State& state, const Slot& slot, Now now) {
  if (state.policy.cannot_fetch) {
    return Hindrance{SlotState::kReady, *state.policy.cannot_fetch};
  }
  int backlog = 0;
  for (const auto& [id, unit] : state.units) {
    backlog += unit.slot == slot.id && unit.terms.type == slot.spec->type ? 1 : 0;
  }
  if (backlog >= kMaxBacklog) {
    return Hindrance{SlotState::kReady,
                     {fmt::format("{} units are waiting for their server, so no more are fetched", backlog),
                      "Check the network; nothing is lost meanwhile"}};
  }
  if (slot.fetch.waiting(now)) {
    return Hindrance{SlotState::kReady, slot.fetch.reason, slot.fetch.until};
  }
  return std::nullopt;
}

}  // namespace

Allocation allocate(const State& state, const Slot& slot, Now now) {
  if (!slot.spec) {
    return {nullptr, Hindrance{SlotState::kDisabled,
                               {"this slot or its device is gone",
                                "Its units go to the next free slot of their kind"}}};
  }
  Allocation allocation{next_unit(state, slot), hindrance_to_running(state, slot, now)};
  if (allocation.unit != nullptr) {
    return allocation;
  }
  if (!allocation.hindrance || allocation.hindrance->state == SlotState::kFailed) {
    if (std::optional<Hindrance> end = end_of_work(state, slot)) {
      allocation.hindrance = std::move(end);
    }
  }
  if (!allocation.hindrance) {
    allocation.hindrance = hindrance_to_fetching(state, slot, now);
  }
  return allocation;
}

bool has_device(const Slot& slot) {
  return slot.spec && !slot.spec->unavailable;
}

bool is_broken(const Slot& slot) {
  return !has_device(slot) || slot.quarantined;
}

bool needs_self_test(const State& state, const Slot& slot, const Unit& unit) {
  return unit.core && !state.passed_tests.contains(test_key(unit.terms.core.sha256, slot.spec->fingerprint));
}

}  // namespace pleat::engine
