// Start-up, configuration and what people ask for.
#include <algorithm>

#include "pleat/client/engine/names.h"

#include "labs/accounts.h"
#include "scheduling/scheduler.h"
#include "turn.h"

namespace pleat::engine {
namespace {

/// Forgets what the old rules led to.
void adopt_rules(Slot& slot, const Rules& old) {
  const Rules& rules = slot.spec->rules;
  RuleState& rule_state = slot.rule_state;
  if (rules.max_temperature_c != old.max_temperature_c) {
    rule_state.thermostat = {};
  }
  rule_state.yielding = rule_state.yielding && rules.yield_percent;
  rule_state.scheduled_s = rule_state.open_s = 0;
  rule_state.counted.reset();
  for (auto& [lab, account] : slot.accounts) {
    if (account.refused) {
      account.fetch = {};
      slot.declined_projects.clear();
    }
  }
}

struct Wish {
  Intent intent = Intent::kFold;
  std::optional<WallTime> paused_until;
};

/// What a slot that was never seen before starts with. A paused machine stays paused when a card is added, or
/// when the processor stands in for a card that has gone. So does a paused card that returns at another
/// address.
Wish wish_for(const State& state, const Configured& event, const SlotSpec& newcomer) {
  const bool any_shown =
      std::ranges::any_of(state.slots, [](const auto& entry) { return entry.second.spec.has_value(); });
  const Slot* paused = nullptr;
  bool any_folds = false;
  for (const auto& [id, slot] : state.slots) {
    const bool is_paused = slot.intent == Intent::kPause;
    const bool lost_its_card = !slot.device.empty() && slot.device != "cpu" &&
                               std::ranges::count(event.slots, slot.device, &SlotSpec::device) == 0;
    if (is_paused && lost_its_card && newcomer.type == SlotType::kGpu) {
      return {slot.intent, slot.paused_until};
    }
    if (slot.has_intent && (slot.spec ? !slot.spec->retiring : !any_shown)) {
      paused = is_paused ? &slot : paused;
      any_folds = any_folds || !is_paused;
    }
  }
  return paused != nullptr && !any_folds
             ? Wish{paused->intent, paused->paused_until}
             : Wish{state.intent_for_new_slots.value_or(Intent::kFold), state.pause_end_for_new_slots};
}

void configure(Turn& turn, const SlotSpec& spec, const Wish& if_new) {
  Slot& slot = turn.state.slots[spec.id];
  const std::optional<SlotSpec> old = std::exchange(slot.spec, spec);
  slot.id = spec.id;
  slot.device = spec.device;
  if (!std::exchange(slot.has_intent, true)) {
    slot.intent = if_new.intent;
    slot.paused_until = if_new.paused_until;
  }
  if (!std::exchange(slot.appeared, true)) {
    slot.paused_on_start = spec.pause_on_start && !turn.state.intent_for_new_slots;
  }
  if (!old) {
    if (!spec.retiring) {
      turn.info(
          fmt::format("{}Initialized folding slot {:02}: {}", label(spec.id), spec.id, spec.description));
    }
  } else if (old->fingerprint != spec.fingerprint) {
    turn.info(label(spec.id) + "The device or its driver changed");
    turn.acquit_units_of(spec.id);
  }
  if (!old || old->fingerprint != spec.fingerprint) {
    // What went wrong before says nothing about a new card or driver.
    turn.save(slot);
    slot.fault = {};
    for (auto& [lab, account] : slot.accounts) {
      account.fetch = {};
    }
    slot.quarantined = slot.halted = false;
    slot.opened.reset();
    slot.sharing = {};
    slot.project_work.clear();
  }
  if (old && old->rules != spec.rules) {
    adopt_rules(slot, old->rules);
  }
  if (old && old->launch_options != spec.launch_options) {
    slot.project_work.clear();
  }
  if (spec.unavailable && !spec.retiring && (!old || old->unavailable != spec.unavailable)) {
    turn.warn(label(spec.id) + to_string(*spec.unavailable));
  }
}

void set_intent(Turn& turn, Slot& slot, Intent intent, std::optional<WallTime> until) {
  if (intent == Intent::kFold) {
    // Unpausing is also how a person says "try again now".
    slot.fault.until = {};
    for (auto& [lab, account] : slot.accounts) {
      account.fetch.until = {};
    }
    slot.halted = false;
    for (auto& [id, unit] : turn.state.units) {
      if (unit.slot == slot.id) {
        unit.backoff.until = {};
      }
    }
  }
  if (intent == Intent::kFinish) {
    give_back_units_fetched_ahead(turn, slot);
  }
  slot.has_intent = true;
  const bool was_paused_on_start = std::exchange(slot.paused_on_start, false);
  const bool new_end = std::exchange(slot.paused_until, until) != until;
  if (std::exchange(slot.intent, intent) != intent || was_paused_on_start || new_end) {
    turn.save(slot);
    turn.info(label(slot.id) + (intent == Intent::kFold    ? "Unpaused"
                                : intent == Intent::kPause ? "Paused"
                                                           : "Finishing"));
  }
}

}  // namespace

void on_event(Turn& turn, const Restored& event) {
  State& state = turn.state;
  state.batch.started = state.batch.last_content = turn.now.mono;
  state.passed_tests = event.passed_tests;
  for (const Alert& alert : event.alerts) {
    state.alerts[alert] = alert;
  }
  if (event.pauses_lost) {
    state.intent_for_new_slots = Intent::kPause;
  }
  for (const SlotRecord& record : event.slots) {
    state.slots[record.id] = Slot{record};
    state.slots[record.id].has_intent = true;
    // "finish" belongs to one run of the daemon; "pause" lasts.
    if (record.intent == Intent::kFinish) {
      state.slots[record.id].intent = Intent::kFold;
    }
  }
  for (const LabAccountRecord& record : event.accounts) {
    if (const auto slot = state.slots.find(record.slot); slot != state.slots.end()) {
      slot->second.accounts[record.lab] = {record};
    }
  }
  for (const UnitRecord& record : event.units) {
    state.slots[record.slot].id = record.slot;
    turn.adopt(record);
  }
  for (auto& [id, unit] : state.units) {
    if (unit.queue_id < 0) {
      unit.queue_id = free_queue_id(state);
      turn.save(unit);
    }
  }
}

void on_event(Turn& turn, const Configured& event) {
  adopt_labs(turn, std::exchange(turn.state.policy, event.policy).labs);
  turn.state.configured = true;
  std::map<SlotId, Wish> present;
  for (const SlotSpec& spec : event.slots) {
    present[spec.id] = wish_for(turn.state, event, spec);
  }
  for (const SlotSpec& spec : event.slots) {
    configure(turn, spec, present.at(spec.id));
  }
  for (auto& [id, slot] : turn.state.slots) {
    if (!present.contains(id)) {
      slot.spec.reset();
      turn.acquit_units_of(id);
    }
  }
}

void on_event(Turn& turn, const SetIntent& event) {
  const std::optional<WallTime> until = event.intent == Intent::kPause && event.length
                                            ? std::optional(turn.now.wall + *event.length)
                                            : std::nullopt;
  if (!event.slot) {
    turn.state.intent_for_new_slots = event.intent;
    turn.state.pause_end_for_new_slots = until;
  }
  for (auto& [id, slot] : turn.state.slots) {
    if (event.slot.value_or(id) == id) {
      set_intent(turn, slot, event.intent, until);
    }
  }
}

void on_event(Turn& turn, const GiveUp& event) {
  const auto found = turn.state.units.find(event.unit);
  if (found != turn.state.units.end() &&
      (found->second.phase() != Phase::kSending || event.delivery == Delivery::kDumped)) {
    Unit& unit = found->second;
    unit.depart(event.delivery == Delivery::kDumped ? Departure::kDump : Departure::kHandBack);
    unit.failure = "given up on request";
    unit.backoff = {};
    turn.save(unit);
  }
}

}  // namespace pleat::engine
