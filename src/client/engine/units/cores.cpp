#include "cores.h"

#include <algorithm>

namespace pleat::engine {
namespace {

using coreapi::Task;

/// A Pleat core reports about once a second while it steps.
constexpr Duration kSteppingStallLimit = 5min;
/// Other cores show progress only at each percent.
constexpr int kForeignStallFactor = 4;
constexpr Duration kKillPatience = 15s;
/// While the server is short of units their number comes and goes, so a share of the GPU that is within this
/// factor of the right one is not worth a restart.
constexpr double kShareTolerance = 1.3;
/// Nor is one that has been wrong for less than this, as it is whenever a unit ends and the next is asked
/// for.
constexpr Duration kSharePatience = 1min;

Duration stall_limit(const State& state, const CoreRun& run) {
  const Duration limit = state.policy.stall_timeout;
  const std::optional<CoreInfo>& core = state.units.at(run.unit).core;
  if (!core || !core->native) {
    return limit * kForeignStallFactor * 100 / run.usage_percent;
  }
  return run.progress.phase == coreapi::Phase::kStepping ? std::min(limit, kSteppingStallLimit) : limit;
}

bool is_waiting(const CoreRun& run) {
  return run.held && !run.stopped_at;
}

bool is_stepping(const CoreRun* run) {
  return run->progress.phase == coreapi::Phase::kStepping && run->task == Task::kFold && !run->stopped_at;
}

/// The cores that hold the slot's device, or part of its memory.
std::vector<const CoreRun*> cores_on(const State& state, const Slot& slot) {
  std::vector<const CoreRun*> runs = runs_on(state, slot);
  std::erase_if(runs, [](const CoreRun* run) { return !run->uses_device() && run->task != Task::kSelfTest; });
  return runs;
}

bool has_its_share(const CoreRun& run, const Allocation& allocation) {
  const auto [less, more] = std::minmax(run.thread_percent, allocation.thread_percent);
  const bool short_of_units = allocation.thread_percent != thread_percent(allocation.concurrency.units);
  return more <= less * (short_of_units ? kShareTolerance : 1);
}

/// A core's share is fixed when it starts, so a new one takes a restart. Half of the cores keep the GPU busy
/// meanwhile.
bool must_restart(const Turn& turn, const CoreRun& run, const Allocation& allocation) {
  if (run.task != Task::kFold || has_its_share(run, allocation)) {
    return false;
  }
  // MPS may not work at all, so the next unit finds that out, while this one keeps the GPU busy.
  if (run.thread_percent == 0 && allocation.concurrency.units == 1 && !run.held) {
    return false;
  }
  if (run.thread_percent == 0 || allocation.thread_percent == 0 || run.held) {
    return true;
  }
  const Slot& slot = turn.state.slots.at(run.slot);
  if (std::ssize(allocation.active_units) < allocation.concurrency.units &&
      turn.now.mono < slot.sharing.thread_percent_since + kSharePatience) {
    return false;
  }
  return is_stepping(&run) && std::ranges::count_if(runs_on(turn.state, slot), is_stepping) >
                                  std::ssize(allocation.active_units) / 2;
}

bool is_wanted(const Turn& turn, const CoreRun& run, const Allocation& allocation) {
  const State& state = turn.state;
  if (run.task == Task::kHandBack) {
    return !state.shutting_down;
  }
  const Unit& unit = state.units.at(run.unit);
  if (!run.uses_device()) {
    // It is seconds from its result, so only a shutdown or a dump interrupts it.
    return !state.shutting_down && unit.delivery() != Delivery::kDumped;
  }
  const bool in_turn = std::ranges::count(allocation.active_units, &unit) > 0
                           ? !must_restart(turn, run, allocation)
                           : run.held && !unit.delivery() && !unit.expired && !unit.needs_whole_device;
  if (!in_turn || allocation.hindrance) {
    return false;
  }
  // After a driver change the core starts afresh, since a better platform may work now.
  const SlotSpec& spec = *state.slots.at(run.slot).spec;
  return spec.fingerprint == run.fingerprint && spec.launch_options == run.launch_options;
}

void supervise(Turn& turn, RunId id, const Allocation& allocation) {
  CoreRun& run = turn.state.runs.at(id);
  const Unit& unit = turn.state.units.at(run.unit);
  if (!run.stopped_at) {
    if (run.held && run.progress.phase == coreapi::Phase::kHeld) {
      run.advanced_at = turn.now.mono;
    }
    const MonoTime stall_time = run.advanced_at + stall_limit(turn.state, run);
    const bool wanted = is_wanted(turn, run, allocation);
    if (wanted && turn.now.mono < stall_time) {
      turn.wake_by(stall_time);
      return;
    }
    run.stalled = wanted;
    if (run.stalled) {
      turn.warn(
          fmt::format("{}The core has made no progress for {}; restarting it from its checkpoint. If this "
                      "repeats, run pleatctl doctor",
                      label(unit), format_duration(turn.now.mono - run.advanced_at)));
    }
    turn.info(label(run.slot) + "Shutting core down");
    run.stopped_at = turn.now.mono;
    turn.act(StopCore{id});
  }
  const MonoTime kill_time = *run.stopped_at + turn.state.policy.max_shutdown_wait;
  turn.wake_by(kill_time);
  if (turn.now.mono >= kill_time && !std::exchange(run.killed, true)) {
    turn.warn(label(unit) +
              "The core did not stop in time, so it is killed; the unit keeps its last checkpoint. If this "
              "repeats, raise max-shutdown-wait");
    turn.act(KillCore{id});
  }
  turn.wake_by(kill_time + kKillPatience);
  run.unkillable = turn.now.mono >= kill_time + kKillPatience;
}

bool can_launch(Turn& turn, const Unit& unit) {
  return is_idle(unit) && unit.core && turn.due(unit.backoff);
}

/// Without MPS the cores would take turns on the GPU, which is slower than one alone.
bool has_room_for_core(const State& state, const Slot& slot, const Allocation& allocation) {
  std::vector<const CoreRun*> active = cores_on(state, slot);
  std::erase_if(active, [](const CoreRun* run) { return is_waiting(*run); });
  return std::ssize(active) < allocation.concurrency.units &&
         std::ranges::all_of(active, [](const CoreRun* run) { return run->thread_percent > 0; });
}

void take_turn(Turn& turn, const Slot& slot, Unit& unit, const Allocation& allocation) {
  if (unit.run()) {
    CoreRun& run = turn.state.runs.at(*unit.run());
    if (is_waiting(run) && has_its_share(run, allocation) &&
        has_room_for_core(turn.state, slot, allocation)) {
      run.held = unit.untouched = false;
      run.advanced_at = turn.now.mono;
      turn.act(ReleaseCore{*unit.run()});
    }
  } else if (has_room_for_core(turn.state, slot, allocation) && can_launch(turn, unit)) {
    if (needs_self_test(turn.state, slot, unit)) {
      launch(turn, unit, {.task = Task::kSelfTest});
    } else if (unit.phase() == Phase::kReady) {
      launch(turn, unit, {.thread_percent = allocation.thread_percent});
    }
  }
}

void get_ready(Turn& turn, const Slot& slot, Unit& unit, const Allocation& allocation) {
  if (unit.phase() != Phase::kReady || unit.needs_whole_device || unit.alone_until_step ||
      !can_launch(turn, unit) || !unit.core->native || needs_self_test(turn.state, slot, unit) ||
      cores_on(turn.state, slot).size() >= allocation.active_units.size() + allocation.next.size()) {
    return;
  }
  const Concurrency concurrency = concurrency_for(slot, unit);
  const int percent = !concurrency.shared             ? 0
                      : allocation.concurrency.shared ? allocation.thread_percent
                                                      : thread_percent(concurrency.units);
  launch(turn, unit, {.held = true, .thread_percent = percent});
}

}  // namespace

bool is_idle(const Unit& unit) {
  return std::holds_alternative<std::monostate>(unit.job);
}

void launch(Turn& turn, Unit& unit, const LaunchManner& manner) {
  const Slot& slot = turn.state.slots.at(unit.slot);
  const RunId id = turn.state.next_run++;
  unit.job = id;
  turn.state.runs[id] = {.task = manner.task,
                         .unit = unit.terms.id,
                         .slot = unit.slot,
                         .fingerprint = slot.spec ? slot.spec->fingerprint : "",
                         .core = unit.terms.core.sha256,
                         .progress = {.step = unit.checkpoint_step},
                         .launched_at = turn.now.mono,
                         .advanced_at = turn.now.mono,
                         .held = manner.held,
                         .thread_percent = manner.thread_percent,
                         .launch_options = slot.spec ? slot.spec->launch_options : LaunchOptions{}};
  if (manner.task == Task::kFold) {
    unit.untouched = unit.untouched && manner.held;
    turn.info(label(unit) + "Starting");
  }
  if (manner.thread_percent > 0) {
    turn.info(fmt::format("{}Sharing the GPU under MPS, with {}% of its threads", label(unit),
                          manner.thread_percent));
  }
  turn.act(LaunchCore{id, manner.task, unit.terms.id, unit.terms.lab, unit.slot, unit.terms.core,
                      manner.task == Task::kSelfTest ? label(unit.slot) : label(unit), manner.held,
                      manner.thread_percent});
}

void start_cores(Turn& turn, const Slot& slot, const Allocation& allocation) {
  for (const Unit* unit : allocation.active_units) {
    take_turn(turn, slot, turn.state.units.at(unit->terms.id), allocation);
  }
  for (const Unit* unit : allocation.next) {
    get_ready(turn, slot, turn.state.units.at(unit->terms.id), allocation);
  }
}

void stop_cores(Turn& turn, Slot& slot, const Allocation& allocation) {
  if (std::exchange(slot.sharing.thread_percent, allocation.thread_percent) != allocation.thread_percent) {
    slot.sharing.thread_percent_since = turn.now.mono;
  }
  int in_place = 0;
  for (const UnitId& unit : slot.units) {
    if (const std::optional<RunId> id = turn.state.units.at(unit).run()) {
      supervise(turn, *id, allocation);
      const CoreRun& run = turn.state.runs.at(*id);
      // What throttled cores make says nothing about the best concurrency.
      in_place += is_stepping(&run) && has_its_share(run, allocation) && run.usage_percent == 100 ? 1 : 0;
    }
  }
  std::optional<MonoTime>& full_since = slot.sharing.full_since;
  const bool full = allocation.concurrency.shared && in_place == allocation.concurrency.units;
  full_since = full ? std::optional(full_since.value_or(turn.now.mono)) : std::nullopt;
}

}  // namespace pleat::engine
