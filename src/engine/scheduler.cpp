#include "scheduler.h"

#include <algorithm>
#include <tuple>

#include <fmt/core.h>

#include "turn.h"

namespace pleat::engine {
namespace {

/// Units that wait for a server, beyond which a slot takes no more.
constexpr int kMaxBacklog = 3;
/// Failed tries after which a download no longer keeps its slot from other work.
constexpr int kStuckDownload = 6;
constexpr Duration kLeadMargin = 10s;

bool is_leaving(const Unit& unit) {
  return unit.delivery || unit.expired;
}

bool is_stuck(const Unit& unit) {
  return unit.phase == Phase::kDownloading && unit.backoff.failures >= kStuckDownload;
}

/// The units that need the slot's device, in order: the one that is running, then those that are furthest
/// along, then the most urgent.
std::vector<const Unit*> queue_of(const State& state, const Slot& slot) {
  std::vector<const Unit*> queue;
  for (const auto& [id, unit] : state.units) {
    if (unit.slot == slot.id && unit.terms.type == slot.spec->type && !is_leaving(unit) && !is_stuck(unit)) {
      const Run* run = run_of(state, id);
      if (run == nullptr || run->task == coreapi::Task::kSelfTest || run->uses_device()) {
        queue.push_back(&unit);
      }
    }
  }
  std::ranges::sort(queue, {}, [&](const Unit* unit) {
    const Run* run = run_of(state, unit->terms.id);
    return std::tuple(run == nullptr || run->held, unit->phase != Phase::kReady, -unit->checkpoint_step,
                      unit->terms.deadline);
  });
  return queue;
}

/// A unit that is fetched too early only grows old, and holds up its trajectory. So the next one is fetched
/// when the time left is twice what it last took to get one ready, and a little more.
bool is_nearly_done(const State& state, const Slot& slot, const Unit& unit) {
  const Run* run = run_of(state, unit.terms.id);
  if (run == nullptr || run->task != coreapi::Task::kFold ||
      run->progress.phase != coreapi::Phase::kStepping) {
    return false;
  }
  if (const std::optional<int> percentage = slot.spec->next_unit_percentage) {
    return run->progress.step * 100 >= run->progress.total_steps * *percentage;
  }
  return run->time_left().value_or(Duration::max()) <=
         kLeadMargin + 2 * (slot.download_time + slot.load_time);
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
  if (slot.paused_on_start) {
    return Hindrance{SlotState::kPaused, {"paused by pause-on-start", "Run pleatctl unpause"}};
  }
  if (std::ranges::any_of(
          state.runs, [&](const auto& run) { return run.second.slot == slot.id && run.second.unkillable; })) {
    return Hindrance{SlotState::kFailed,
                     {"the core is stuck in a driver, and even a kill does not end it",
                      "Restart the machine; the unit keeps its checkpoint"}};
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
    backlog += unit.slot == slot.id && (is_leaving(unit) || is_stuck(unit)) ? 1 : 0;
  }
  if (slot.misses > 0 && backlog > 0) {
    return Hindrance{SlotState::kReady,
                     {"the last unit did not finish, so the verdict on this one comes first"}};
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
    return {.hindrance = Hindrance{
                SlotState::kDisabled,
                {"this slot or its device is gone", "Its units go to the next free slot of their kind"}}};
  }
  const std::vector<const Unit*> queue = queue_of(state, slot);
  Allocation allocation{.hindrance = hindrance_to_running(state, slot, now)};
  if (!queue.empty()) {
    allocation.unit = queue.front();
    if (!allocation.hindrance && is_nearly_done(state, slot, *allocation.unit)) {
      allocation.next = queue.size() > 1 ? queue[1] : nullptr;
      allocation.wants_work =
          queue.size() == 1 && !end_of_work(state, slot) && !hindrance_to_fetching(state, slot, now);
    }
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
  allocation.wants_work = !allocation.hindrance;
  return allocation;
}

bool takes_no_more_work(const State& state, const Slot& slot) {
  return end_of_work(state, slot).has_value();
}

std::optional<Duration> Run::time_left() const {
  if (!first_step || progress.step <= first_step->second) {
    return std::nullopt;
  }
  using Seconds = std::chrono::duration<double>;
  const auto done = static_cast<double>(progress.step - first_step->second);
  const auto left = static_cast<double>(std::max<std::int64_t>(0, progress.total_steps - progress.step));
  const Seconds estimate = (advanced_at - first_step->first) * (left / done);
  return std::chrono::duration_cast<Duration>(std::min<Seconds>(estimate, std::chrono::years(100)));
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
