// Compares what is wanted with what is under way, and starts or stops the difference. It looks only at the
// state, so start-up, a retry and the ordinary next step are all the same case.
#include <algorithm>

#include "pleat/engine/names.h"

#include "scheduler.h"
#include "turn.h"

namespace pleat::engine {
namespace {

using coreapi::Task;

/// A Pleat core reports about once a second while it steps.
constexpr Duration kSteppingStallLimit = 5min;
/// Other cores show progress only at each percent.
constexpr int kForeignStallFactor = 4;
/// Generations are serial, so a unit that no device here can run holds up its whole trajectory.
constexpr Duration kStrandedLimit = 6h;
constexpr Duration kKillPatience = 15s;
/// The wall clock can jump, so no sleep is longer than this while it is being watched.
constexpr Duration kWallClockWatch = 10min;

Duration stall_limit(const State& state, const Run& run) {
  const Duration limit = state.policy.stall_timeout;
  const std::optional<CoreInfo>& core = state.units.at(run.unit).core;
  if (!core || !core->native) {
    return limit * kForeignStallFactor;
  }
  return run.progress.phase == coreapi::Phase::kStepping ? std::min(limit, kSteppingStallLimit) : limit;
}

bool is_wanted(const State& state, const Run& run, Now now) {
  if (run.task == Task::kHandBack) {
    return !state.shutting_down;
  }
  const Unit& unit = state.units.at(run.unit);
  if (!run.uses_device()) {
    // It is seconds from its result, so only a shutdown or a dump interrupts it.
    return !state.shutting_down && unit.delivery != Delivery::kDumped;
  }
  const Slot& slot = state.slots.at(run.slot);
  const Allocation allocation = allocate(state, slot, now);
  const bool in_turn =
      allocation.unit == &unit || (run.held && !unit.delivery && !unit.expired && !unit.needs_whole_device);
  // After a driver change the core starts afresh, since a better platform may work now.
  return in_turn && !allocation.hindrance && slot.spec->fingerprint == run.fingerprint;
}

void supervise(Turn& turn, RunId id, Run& run) {
  const std::string name = label(turn.state.units.at(run.unit));
  if (!run.stopped_at) {
    if (run.held && run.progress.phase == coreapi::Phase::kHeld) {
      run.advanced_at = turn.now.mono;
    }
    const MonoTime stall_time = run.advanced_at + stall_limit(turn.state, run);
    const bool wanted = is_wanted(turn.state, run, turn.now);
    if (wanted && turn.now.mono < stall_time) {
      turn.wake_by(stall_time);
      return;
    }
    run.stalled = wanted;
    if (run.stalled) {
      turn.warn(fmt::format("{}The core has made no progress for {}; restarting it from its checkpoint", name,
                            format_duration(turn.now.mono - run.advanced_at)));
    }
    turn.info(label(run.slot) + "Shutting core down");
    run.stopped_at = turn.now.mono;
    turn.act(StopCore{id});
  }
  const MonoTime kill_time = *run.stopped_at + turn.state.policy.max_shutdown_wait;
  turn.wake_by(kill_time);
  if (turn.now.mono >= kill_time && !std::exchange(run.killed, true)) {
    turn.warn(name + "The core did not stop in time, so it is killed; the unit keeps its last checkpoint");
    turn.act(KillCore{id});
  }
  turn.wake_by(kill_time + kKillPatience);
  run.unkillable = turn.now.mono >= kill_time + kKillPatience;
}

enum class Start { kAtOnce, kHeld };

void launch(Turn& turn, Unit& unit, Task task, Start start = Start::kAtOnce) {
  const Slot& slot = turn.state.slots.at(unit.slot);
  const RunId id = turn.state.next_run++;
  turn.state.runs[id] = {.task = task,
                         .unit = unit.terms.id,
                         .slot = unit.slot,
                         .fingerprint = slot.spec ? slot.spec->fingerprint : "",
                         .core = unit.terms.core.sha256,
                         .progress = {.step = unit.checkpoint_step},
                         .launched_at = turn.now.mono,
                         .advanced_at = turn.now.mono,
                         .held = start == Start::kHeld};
  if (task == Task::kFold) {
    unit.untouched = unit.untouched && start == Start::kHeld;
    turn.info(label(unit) + "Starting");
  }
  turn.act(LaunchCore{id, task, unit.terms.id, unit.slot, unit.terms.core,
                      task == Task::kSelfTest ? label(unit.slot) : label(unit), start == Start::kHeld});
}

bool is_idle(const State& state, const Unit& unit) {
  return !unit.busy && run_of(state, unit.terms.id) == nullptr;
}

void watch_deadline(Turn& turn, Unit& unit) {
  if (unit.phase == Phase::kOffered || unit.phase == Phase::kSending || unit.checking_expiry ||
      unit.expired) {
    return;
  }
  if (turn.now.wall < unit.terms.deadline) {
    turn.wake_by(turn.now.mono + std::min(unit.terms.deadline - turn.now.wall, kWallClockWatch));
  } else if (turn.now.mono < unit.next_expiry_check) {
    turn.wake_by(unit.next_expiry_check);
  } else {
    unit.checking_expiry = true;
    turn.act(CheckExpiry{unit.terms.id});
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
    if (!better || slot.spec->type != unit.terms.type || slot.requesting || slot.intent != Intent::kFold ||
        slot.paused_on_start) {
      continue;
    }
    if (allocate(turn.state, slot, turn.now).unit == nullptr && !slot.fault.waiting(turn.now)) {
      turn.info(fmt::format("{}Moving the unit to slot {:02}", label(unit), id));
      unit.slot = id;
      unit.suspected.reset();
      turn.save(unit);
      return;
    }
  }
  const MonoTime limit = unit.stranded_since.value_or(turn.now.mono) + kStrandedLimit;
  unit.stranded_since = limit - kStrandedLimit;
  turn.wake_by(limit);
  if (turn.now.mono >= limit && unit.terms.extended) {
    unit.delivery = Delivery::kHandedBack;
    unit.failure = "no device here could run it for " + format_duration(kStrandedLimit);
    turn.warn(label(unit) + "Handing the unit back, since " + unit.failure);
    turn.save(unit);
  }
}

/// Once the device has passed its test, a suspected unit takes the consequence.
void judge(Turn& turn, Unit& unit) {
  const Slot& slot = turn.state.slots.at(unit.slot);
  if (!unit.suspected || unit.delivery || !unit.core || is_broken(slot) ||
      needs_self_test(turn.state, slot, unit)) {
    return;
  }
  if (unit.suspected == Delivery::kHandedBack) {
    turn.warn(label(unit) + "Handing the unit back, since this machine cannot run it: " + unit.failure);
    unit.delivery = std::exchange(unit.suspected, std::nullopt);
    turn.save(unit);
  } else {
    turn.warn(label(unit) + "Too many errors, failing");
    turn.deliver(unit, *unit.suspected);
  }
}

/// Returns false if the unit is no more.
bool leave_if_asked(Turn& turn, Unit& unit) {
  if (unit.phase == Phase::kSending) {
    return true;
  }
  if (unit.expired) {
    unit.failure = "the server confirms that its deadline has passed";
    turn.warn(label(unit) + "Dropping the unit: " + unit.failure + ". Let Pleat fold for more hours a day");
    turn.close(unit, Outcome::kExpired);
    return false;
  }
  const Slot& slot = turn.state.slots.at(unit.slot);
  if (unit.phase == Phase::kOffered &&
      (unit.delivery || !slot.spec || slot.spec->type != unit.terms.type ||
       allocate(turn.state, slot, turn.now).hindrance || slot.intent == Intent::kFinish)) {
    turn.close(unit, Outcome::kWithdrawn);
    return false;
  }
  const bool has_checkpoint = unit.phase == Phase::kReady && (!unit.core || unit.core->native);
  if (unit.delivery == Delivery::kDumped || (unit.delivery == Delivery::kHandedBack && !has_checkpoint)) {
    turn.deliver(unit, Delivery::kDumped);
  }
  return true;
}

/// The next step of a unit that needs no device for it.
void advance(Turn& turn, Unit& unit) {
  if (unit.phase == Phase::kSending || !turn.due(unit.backoff)) {
    return;
  }
  const Slot& slot = turn.state.slots.at(unit.slot);
  if (unit.phase == Phase::kOffered && unit.core && !needs_self_test(turn.state, slot, unit)) {
    unit.phase = Phase::kDownloading;
    turn.save(unit);
    turn.info(fmt::format("{}Requesting new work unit for slot {:02}: {} from {}", label(unit), slot.id,
                          slot.spec->description, unit.terms.server));
  }
  if (unit.phase == Phase::kDownloading) {
    unit.busy = true;
    unit.job_started = turn.now.mono;
    turn.act(Download{unit.terms.id, label(unit)});
  } else if (!unit.core) {
    unit.busy = true;
    turn.act(InstallCore{unit.terms.id, unit.terms.core, label(unit)});
  } else if (unit.delivery == Delivery::kHandedBack) {
    launch(turn, unit, Task::kHandBack);
  }
}

void tend_units(Turn& turn) {
  for (auto next = turn.state.units.begin(); next != turn.state.units.end();) {
    Unit& unit = (next++)->second;
    watch_deadline(turn, unit);
    if (!is_idle(turn.state, unit)) {
      continue;
    }
    if (unit.phase != Phase::kOffered && !unit.delivery) {
      rescue(turn, unit);
    }
    judge(turn, unit);
    if (leave_if_asked(turn, unit)) {
      advance(turn, unit);
    }
  }
}

/// One upload at a time, so that each gets the whole link; the nearest deadline goes first.
void send_next(Turn& turn) {
  Unit* next = nullptr;
  for (auto& [id, unit] : turn.state.units) {
    if (unit.phase != Phase::kSending) {
      continue;
    }
    if (unit.busy) {
      return;
    }
    if (turn.due(unit.backoff) && (next == nullptr || unit.terms.deadline < next->terms.deadline)) {
      next = &unit;
    }
  }
  if (next != nullptr) {
    next->busy = true;
    turn.act(Send{next->terms.id, *next->delivery, label(*next)});
  }
}

/// The cores that hold the slot's device, or part of its memory.
int cores_on(const State& state, const Slot& slot) {
  return static_cast<int>(std::ranges::count_if(state.runs, [&](const auto& entry) {
    return entry.second.slot == slot.id &&
           (entry.second.uses_device() || entry.second.task == Task::kSelfTest);
  }));
}

bool can_launch(Turn& turn, const Unit& unit) {
  return is_idle(turn.state, unit) && unit.core && turn.due(unit.backoff);
}

void take_turn(Turn& turn, const Slot& slot, Unit& unit) {
  const int cores = cores_on(turn.state, slot);
  for (auto& [id, run] : turn.state.runs) {
    if (run.unit == unit.terms.id && run.held && !run.stopped_at && cores == 1) {
      run.held = unit.untouched = false;
      run.advanced_at = turn.now.mono;
      turn.act(ReleaseCore{id});
    }
  }
  const bool others_held =
      std::ranges::count_if(turn.state.runs, [&](const auto& entry) {
        return entry.second.slot == slot.id && entry.second.held && !entry.second.stopped_at;
      }) == cores;
  if (!others_held || !can_launch(turn, unit)) {
    return;
  }
  if (needs_self_test(turn.state, slot, unit)) {
    launch(turn, unit, Task::kSelfTest);
  } else if (unit.phase == Phase::kReady) {
    launch(turn, unit, Task::kFold);
  }
}

void tend_slot(Turn& turn, Slot& slot) {
  const Allocation allocation = allocate(turn.state, slot, turn.now);
  if (allocation.hindrance) {
    turn.wake_by(allocation.hindrance->until.value_or(MonoTime{}));
    return;
  }
  if (allocation.wants_work && !slot.requesting) {
    slot.requested_queue_id = free_queue_id(turn.state);
    slot.requesting = true;
    slot.ask_again = false;
    turn.act(RequestWork{slot.id, label(slot.requested_queue_id, slot.id)});
  }
  if (allocation.unit != nullptr) {
    take_turn(turn, slot, turn.state.units.at(allocation.unit->terms.id));
  }
  if (allocation.next != nullptr) {
    Unit& next = turn.state.units.at(allocation.next->terms.id);
    if (next.phase == Phase::kReady && !next.needs_whole_device && cores_on(turn.state, slot) == 1 &&
        can_launch(turn, next) && next.core->native && !needs_self_test(turn.state, slot, next)) {
      launch(turn, next, Task::kFold, Start::kHeld);
    }
  }
}

/// Every unit is returned, and no slot that has a device will take another. A pause is not an end.
bool is_done(const State& state) {
  bool any_finished = false;
  for (const auto& [id, slot] : state.slots) {
    if (has_device(slot) && !slot.spec->retiring) {
      if (slot.requesting || !takes_no_more_work(state, slot)) {
        return false;
      }
      any_finished = true;
    }
  }
  return any_finished && state.units.empty();
}

}  // namespace

void reconcile(Turn& turn) {
  State& state = turn.state;
  if (!state.shutting_down) {
    if (state.configured) {
      tend_units(turn);
    }
    send_next(turn);
    for (auto& [id, slot] : state.slots) {
      tend_slot(turn, slot);
    }
  }
  for (auto& [id, run] : state.runs) {
    supervise(turn, id, run);
  }
  const bool cores_gone =
      std::ranges::all_of(state.runs, [](const auto& entry) { return entry.second.unkillable; });
  if (cores_gone && (state.shutting_down || (state.policy.exit_when_done && is_done(state)))) {
    state.shutting_down = true;
    turn.act(Exit{});
  }
}

}  // namespace pleat::engine
