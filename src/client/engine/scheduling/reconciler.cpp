// Compares what is wanted with what is under way, and starts or stops the difference. It looks only at the
// state, so start-up, a retry and the ordinary next step are all the same case.
#include <algorithm>

#include "alerts.h"
#include "batch.h"
#include "deadlines.h"
#include "labs/accounts.h"
#include "rules/rule_verdict.h"
#include "scheduler.h"
#include "turn.h"
#include "units/cores.h"

namespace pleat::engine {
namespace {

/// Generations are serial, so a unit that no device here can run holds up its whole trajectory.
constexpr Duration kStrandedLimit = 6h;
/// The wall clock can jump, so no sleep is longer than this while it is being watched.
constexpr Duration kWallClockWatch = 10min;

void watch_deadline(Turn& turn, Unit& unit) {
  if (unit.phase() == Phase::kOffered || unit.phase() == Phase::kSending || unit.checking_expiry ||
      unit.expired) {
    return;
  }
  if (turn.now.wall < unit.terms.deadline) {
    turn.wake_by(turn.now.mono + std::min(unit.terms.deadline - turn.now.wall, kWallClockWatch));
  } else if (turn.now.mono < unit.next_expiry_check) {
    turn.wake_by(unit.next_expiry_check);
  } else {
    unit.checking_expiry = true;
    turn.act(CheckExpiry{unit.terms.id, unit.terms.lab});
  }
}

/// Moves a unit whose slot cannot run it to a free one; failing that for long, gives it back.
void rescue(Turn& turn, Unit& unit) {
  const Slot& home = turn.state.slots.at(unit.slot);
  if (!is_broken(home) && home.spec->type == unit.terms.type) {
    unit.stranded_since.reset();
    return;
  }
  for (auto& [id, slot] : turn.state.slots) {
    // A quarantined device is retested only with a unit's core, so it is a better home than an absent one.
    const bool better = has_device(slot) && (!slot.quarantined || !has_device(home));
    if (!better || slot.spec->type != unit.terms.type || slot.awaited || slot.intent != Intent::kFold ||
        slot.paused_on_start || slot.spec->rules.switched_off) {
      continue;
    }
    if (allocate(turn.state, slot, turn.now).unit == nullptr && !slot.fault.waiting(turn.now)) {
      turn.info(fmt::format("{}Moving the unit to slot {:02}", label(unit), id));
      slot.units.insert(turn.state.slots.at(unit.slot).units.extract(unit.terms.id));
      unit.slot = id;
      unit.best_steps_per_s = 0;
      unit.suspected.reset();
      turn.save(unit);
      return;
    }
  }
  const MonoTime limit = unit.stranded_since.value_or(turn.now.mono) + kStrandedLimit;
  unit.stranded_since = limit - kStrandedLimit;
  turn.wake_by(limit);
  if (turn.now.mono >= limit && (checkpoint_can_travel(unit) || (unit.terms.extended && unit.untouched))) {
    unit.depart(Departure::kHandBack);
    unit.failure = "no device here could run it for " + format_duration(kStrandedLimit);
    turn.warn(label(unit) + "Handing the unit back, since " + unit.failure + ". Run pleatctl doctor");
    turn.save(unit);
  }
}

/// Once the device has passed its test, a suspected unit takes the consequence.
void judge(Turn& turn, Unit& unit) {
  const Slot& slot = turn.state.slots.at(unit.slot);
  if (!unit.suspected || unit.delivery() || !unit.core || is_broken(slot) ||
      needs_self_test(turn.state, slot, unit)) {
    return;
  }
  if (unit.suspected == Delivery::kHandedBack) {
    turn.warn(label(unit) + "Handing the unit back, since this machine cannot run it: " + unit.failure +
              ". Run pleatctl doctor");
    unit.suspected.reset();
    unit.depart(Departure::kHandBack);
    turn.save(unit);
  } else {
    turn.warn(label(unit) +
              "Too many errors, failing. The device passed its test; if many units fail, tell the lab");
    turn.deliver(unit, *unit.suspected);
  }
}

/// Returns false if the unit is no more.
bool leave_if_asked(Turn& turn, Unit& unit) {
  if (unit.phase() == Phase::kSending) {
    return true;
  }
  if (unit.expired) {
    unit.failure = "the server confirms that its deadline has passed";
    turn.warn(label(unit) + "Dropping the unit: " + unit.failure + ". Let Pleat fold for more hours a day");
    turn.close(unit, Outcome::kExpired);
    return false;
  }
  const Slot& slot = turn.state.slots.at(unit.slot);
  if (unit.phase() == Phase::kOffered &&
      (unit.delivery() || !slot.spec || slot.spec->type != unit.terms.type ||
       allocate(turn.state, slot, turn.now).hindrance || slot.intent == Intent::kFinish)) {
    turn.close(unit, Outcome::kWithdrawn);
    return false;
  }
  const bool handing_back = unit.delivery() == Delivery::kHandedBack;
  const bool can_pack = unit.phase() == Phase::kReady && checkpoint_can_travel(unit);
  if (unit.delivery() == Delivery::kDumped || (handing_back && !can_pack && unit.untouched)) {
    turn.deliver(unit, Delivery::kDumped);
  } else if (handing_back && !checkpoint_can_travel(unit)) {
    turn.keep(unit, {"its server or its core is not Pleat's", "Let it finish, or dump it"});
  }
  return true;
}

/// The next step of a unit that needs no device for it.
void advance(Turn& turn, Unit& unit) {
  if (unit.phase() == Phase::kSending || !turn.due(unit.backoff)) {
    return;
  }
  const Slot& slot = turn.state.slots.at(unit.slot);
  if (unit.phase() == Phase::kOffered && unit.core && !needs_self_test(turn.state, slot, unit)) {
    unit.enter(Phase::kDownloading);
    turn.save(unit);
    turn.info(fmt::format("{}Requesting new work unit for slot {:02}: {} from {}", label(unit), slot.id,
                          slot.spec->description, unit.terms.server));
  }
  if (unit.phase() == Phase::kDownloading) {
    unit.job = Transfer{turn.now.mono};
    turn.act(Download{unit.terms.id, unit.terms.lab, label(unit), unit.slot});
  } else if (!unit.core) {
    unit.job = Transfer{turn.now.mono};
    turn.act(InstallCore{unit.terms.id, unit.terms.lab, unit.terms.core, label(unit), unit.slot});
  } else if (unit.delivery() == Delivery::kHandedBack) {
    launch(turn, unit, {.task = coreapi::Task::kHandBack});
  }
}

void tend_units(Turn& turn) {
  for (auto next = turn.state.units.begin(); next != turn.state.units.end();) {
    Unit& unit = (next++)->second;
    watch_deadline(turn, unit);
    watch_download(turn, unit);
    give_up_if_hopeless(turn, unit);
    depart_if_lab_is_left(turn, unit);
    if (!is_idle(unit)) {
      continue;
    }
    if (unit.phase() != Phase::kOffered && !unit.delivery()) {
      rescue(turn, unit);
    }
    judge(turn, unit);
    if (leave_if_asked(turn, unit)) {
      advance(turn, unit);
      watch_download(turn, unit);
    }
  }
}

/// One upload at a time to each lab, so that a server which stalls holds up no other's. The nearest deadline
/// goes first.
void send_next(Turn& turn) {
  std::set<LabId> busy;
  for (const auto& [id, unit] : turn.state.units) {
    if (unit.phase() == Phase::kSending && unit.is_transferring()) {
      busy.insert(unit.terms.lab);
    }
  }
  std::map<LabId, Unit*> next_by_lab;
  for (auto& [id, unit] : turn.state.units) {
    if (unit.phase() == Phase::kSending && !busy.contains(unit.terms.lab) && turn.due(unit.backoff)) {
      Unit*& next = next_by_lab[unit.terms.lab];
      next = next == nullptr || unit.terms.deadline < next->terms.deadline ? &unit : next;
    }
  }
  for (const auto& [lab, next] : next_by_lab) {
    next->job = Transfer{turn.now.mono};
    turn.act(Send{next->terms.id, lab, *next->delivery(), label(*next), next->slot});
  }
}

void request_work(Turn& turn, Slot& slot, const Allocation& allocation) {
  LabAccount& account = open_account(slot, *allocation.lab_to_ask);
  slot.awaited = account.lab;
  account.asked_at = turn.now.mono;
  account.ask_again = false;
  turn.state.batch.last_failure.reset();
  slot.sharing.asking_beside = allocation.concurrency.units > 1;
  // HFM.NET takes any line with a unit's label for a unit's run, and there may be no unit.
  RequestWork request{slot.id,
                      label(slot.id),
                      slot.declined_projects,
                      hours_per_week(turn.state, slot, turn.now),
                      slot.spec->rules.usage_percent,
                      account.lab};
  if (slot.sharing.asking_beside) {
    request.excluded_projects.insert(slot.sharing.unshared_projects.begin(),
                                     slot.sharing.unshared_projects.end());
  }
  turn.act(std::move(request));
}

/// Every unit is returned, and no slot that has a device will take another. A pause is not an end.
bool is_done(const State& state) {
  bool any_finished = false;
  for (const auto& [id, slot] : state.slots) {
    if (has_device(slot) && !slot.spec->retiring) {
      if (slot.awaited || !takes_no_more_work(state, slot)) {
        return false;
      }
      any_finished = true;
    }
  }
  return any_finished && state.units.empty();
}

}  // namespace

void reconcile(Turn& turn, Slot& slot) {
  follow_rules(turn, slot);
  charge_labs(turn, slot);
  watch_answer(turn, slot);
  const Allocation allocation = allocate(turn.state, slot, turn.now);
  if (allocation.hindrance) {
    turn.wake_by(allocation.hindrance->until.value_or(MonoTime{}));
  } else {
    if (allocation.lab_to_ask && !slot.awaited) {
      request_work(turn, slot, allocation);
      watch_answer(turn, slot);
    }
    start_cores(turn, slot, allocation);
  }
  stop_cores(turn, slot, allocation);
  charge_labs(turn, slot);
  apply_usage_and_needs(turn, slot);
  tend_slot_alerts(turn, slot, allocation);
}

void reconcile(Turn& turn) {
  State& state = turn.state;
  do {
    if (!state.shutting_down) {
      if (state.configured) {
        tend_units(turn);
        remove_left_labs(turn);
      }
      send_next(turn);
    }
    for (auto& [id, slot] : state.slots) {
      reconcile(turn, slot);
    }
  } while (tend_batch(turn));
  tend_lab_alerts(turn);
  const bool cores_gone =
      std::ranges::all_of(state.runs, [](const auto& entry) { return entry.second.unkillable; });
  if (cores_gone && (state.shutting_down || (state.policy.exit_when_done && is_done(state)))) {
    state.shutting_down = true;
    turn.act(Exit{state.exit_code});
  }
}

}  // namespace pleat::engine
