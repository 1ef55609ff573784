#include "scheduler.h"

#include <algorithm>
#include <tuple>

#include <fmt/core.h>

#include "pleat/base/overloaded.h"

#include "labs/choice.h"
#include "rules/rule_verdict.h"
#include "turn.h"

namespace pleat::engine {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Duration kLeadMargin = 10s;

bool is_leaving(const Unit& unit) {
  return unit.delivery() || unit.expired;
}

/// The units that need the slot's device, in order: the one that is running, then those that are furthest
/// along, then the most urgent.
std::vector<const Unit*> queue_of(const State& state, const Slot& slot) {
  std::vector<const Unit*> queue;
  for (const UnitId& id : slot.units) {
    const Unit& unit = state.units.at(id);
    if (unit.terms.type == slot.spec->type && !is_leaving(unit) && !is_stuck(state, unit)) {
      const CoreRun* run = run_of(state, unit);
      if (run == nullptr || run->task == coreapi::Task::kSelfTest || run->uses_device()) {
        queue.push_back(&unit);
      }
    }
  }
  std::ranges::sort(queue, {}, [&](const Unit* unit) {
    const CoreRun* run = run_of(state, *unit);
    return std::tuple(run == nullptr || run->held, unit->phase() != Phase::kReady, -unit->checkpoint_step,
                      unit->terms.deadline);
  });
  return queue;
}

/// A unit that is fetched too early only grows old, and holds up its trajectory. So the next one is fetched
/// when the time left is twice what it last took to get one ready, and a little more. Each further lab may be
/// slow to answer.
bool is_nearly_done(const State& state, const Slot& slot, const Unit& unit) {
  const CoreRun* run = run_of(state, unit);
  if (run == nullptr || run->task != coreapi::Task::kFold ||
      run->progress.phase != coreapi::Phase::kStepping) {
    return false;
  }
  if (const std::optional<int> percentage = slot.spec->next_unit_percentage) {
    return run->progress.step * 100 >= run->progress.total_steps * *percentage;
  }
  const Duration asking = kLabPatience * std::max<std::ptrdiff_t>(0, std::ssize(state.policy.labs) - 1);
  return run->time_left().value_or(Duration::max()) <=
         kLeadMargin + asking + 2 * (slot.download_time + slot.load_time);
}

/// Units that are finished, or on their way to it.
int units_taken(const State& state, const Slot& slot) {
  int count = slot.finished + (slot.awaited ? 1 : 0);
  for (const UnitId& id : slot.units) {
    count += state.units.at(id).delivery().value_or(Delivery::kFinished) == Delivery::kFinished ? 1 : 0;
  }
  return count;
}

std::optional<Hindrance> hindrance_to_running(const State& state, const Slot& slot, Now now) {
  if (state.shutting_down) {
    return Hindrance{SlotState::kStopping, {"the daemon is shutting down"}};
  }
  if (slot.spec->unavailable) {
    return Hindrance{SlotState::kDisabled, *slot.spec->unavailable};
  }
  if (slot.intent == Intent::kPause) {
    return pause_by_user(state, slot, now);
  }
  if (slot.paused_on_start) {
    return Hindrance{SlotState::kPaused, {"paused by pause-on-start", "Run pleatctl unpause"}};
  }
  if (std::ranges::any_of(runs_on(state, slot), &CoreRun::unkillable)) {
    return Hindrance{SlotState::kFailed,
                     {"the core is stuck in a driver, and even a kill does not end it",
                      "Restart the machine; the unit keeps its checkpoint"}};
  }
  if (std::optional<Hindrance> rule = hindrance_by_rules(state, slot, now)) {
    return rule;
  }
  if (slot.halted) {
    return Hindrance{SlotState::kFailed, {slot.fault.reason.text, "Mend that, and run pleatctl unpause"}};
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
  if (!slot.awaited && is_at_max_units(state, slot)) {
    return Hindrance{SlotState::kPaused, {"max-units is reached", "Raise max-units, or restart pleatd"}};
  }
  return std::nullopt;
}

/// Whether some lab's last answer was an offer.
bool expects_work(const State& state, const Slot& slot) {
  return std::ranges::any_of(
      state.policy.labs, [&](const LabSpec& lab) { return account_of(slot, lab.id).fetch.failures == 0; });
}

/// A failure tells something about a unit or a device only if nothing else was running there.
bool must_be_alone(const State& state, const Slot& slot, const Unit& unit) {
  return unit.alone_until_step || unit.suspected || needs_self_test(state, slot, unit);
}

void choose_active_units(const State& state, const Slot& slot, std::vector<const Unit*>& queue,
                         Allocation& allocation) {
  allocation.oldest = *std::ranges::min_element(
      queue, {}, [](const Unit* unit) { return std::tie(unit->terms.assigned, unit->terms.id); });
  if (queue.front()->terms.shareable) {
    allocation.concurrency = concurrency_for(slot, *allocation.oldest);
  }
  const auto loner = std::ranges::find_if(queue, [&](const Unit* unit) {
    return allocation.concurrency.shared ? must_be_alone(state, slot, *unit)
                                         : unit->alone_until_step.has_value();
  });
  if (loner != queue.end()) {
    std::rotate(queue.begin(), loner, loner + 1);
    allocation.concurrency = {};
  }
  for (const Unit* unit : queue) {
    if (std::ssize(allocation.active_units) < allocation.concurrency.units &&
        (allocation.active_units.empty() || unit->terms.shareable)) {
      allocation.active_units.push_back(unit);
    }
  }
  allocation.unit = queue.front();
}

void allocate_units(const State& state, const Slot& slot, std::vector<const Unit*> queue, Now now,
                    Allocation& allocation) {
  choose_active_units(state, slot, queue, allocation);
  const int concurrency = allocation.concurrency.units;
  const auto active_units = static_cast<int>(allocation.active_units.size());
  const auto ending = std::ranges::count_if(
      allocation.active_units, [&](const Unit* unit) { return is_nearly_done(state, slot, *unit); });
  // A unit that cannot join the others waits for them, so none is fetched to overtake it.
  const bool has_room = std::ssize(queue) < concurrency + ending &&
                        (active_units == concurrency || active_units == std::ssize(queue));
  const bool may_fetch = has_room && !end_of_work(state, slot);
  if (allocation.concurrency.shared) {
    // A place that is empty only until the next download keeps its share, which spares the others a restart.
    const bool will_fill = may_fetch && expects_work(state, slot);
    allocation.thread_percent = thread_percent(will_fill ? concurrency : active_units);
  }
  if (allocation.hindrance) {
    return;
  }
  for (const Unit* unit : queue) {
    if (std::ssize(allocation.next) < ending && std::ranges::count(allocation.active_units, unit) == 0) {
      allocation.next.push_back(unit);
    }
  }
  if (may_fetch) {
    if (const auto choice = choose_lab(state, slot, concurrency, now);
        std::holds_alternative<LabId>(choice)) {
      allocation.lab_to_ask = std::get<LabId>(choice);
    }
  }
}

}  // namespace

Allocation allocate(const State& state, const Slot& slot, Now now) {
  if (!slot.spec) {
    return {.hindrance = Hindrance{
                SlotState::kDisabled,
                {"this slot or its device is gone", "Its units go to the next free slot of their kind"}}};
  }
  std::vector<const Unit*> queue = queue_of(state, slot);
  Allocation allocation{.hindrance = hindrance_to_running(state, slot, now)};
  if (!queue.empty()) {
    allocate_units(state, slot, std::move(queue), now, allocation);
    return allocation;
  }
  if (!allocation.hindrance || allocation.hindrance->state == SlotState::kFailed) {
    if (std::optional<Hindrance> end = end_of_work(state, slot)) {
      allocation.hindrance = std::move(end);
    }
  }
  if (!allocation.hindrance) {
    std::visit(Overloaded{[&](const LabId& lab) { allocation.lab_to_ask = lab; },
                          [&](const Hindrance& hindrance) { allocation.hindrance = hindrance; }},
               choose_lab(state, slot, 1, now));
  }
  return allocation;
}

bool is_at_max_units(const State& state, const Slot& slot) {
  int total = 0;
  if (state.policy.max_units > 0) {
    for (const auto& [id, other] : state.slots) {
      total += units_taken(state, other);
    }
  }
  return (state.policy.max_units > 0 && total >= state.policy.max_units) ||
         (slot.spec->max_units > 0 && units_taken(state, slot) >= slot.spec->max_units);
}

bool takes_no_more_work(const State& state, const Slot& slot) {
  return end_of_work(state, slot).has_value();
}

std::optional<Seconds> CoreRun::step_time() const {
  if (!first_step || progress.step <= first_step->second) {
    return std::nullopt;
  }
  return Seconds(stepped_at - first_step->first) / (progress.step - first_step->second);
}

std::optional<Duration> CoreRun::time_left() const {
  const std::optional<Seconds> step = step_time();
  if (!step) {
    return std::nullopt;
  }
  const Seconds estimate = *step * std::max<std::int64_t>(0, progress.total_steps - progress.step);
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
