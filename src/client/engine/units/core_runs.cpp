// What a core's reports and its exit mean for the unit and the slot.
//
// A unit is blamed only when it fails on a device that then passes the self-test: bad memory can make even
// sound files look broken. An exit that we asked for, a kill from outside, and anything around a sleep cost
// it nothing, and neither does a fault of the core's fast path. Under MPS one core's fault reaches them all,
// so a failure there only sends the unit to try alone.
#include "pleat/base/log_line.h"
#include "pleat/client/engine/names.h"
#include "pleat/contracts/coreapi/exit_code.h"

#include "labs/accounts.h"
#include "labs/choice.h"
#include "scheduling/deadlines.h"
#include "scheduling/scheduler.h"
#include "turn.h"

namespace pleat::engine {
namespace {

using coreapi::Task;

constexpr Duration kFaultCap = 10min;
constexpr Duration kRelaunchCap = 1min;
constexpr int kMaxFruitlessLaunches = 30;
/// As v8 has it.
constexpr int kMaxForeignCoreFaults = 5;
constexpr const char* kSeeDoctor = "Run pleatctl doctor";

enum class Ending { kFinished, kInterrupted, kFailed, kCrashed, kHostFault, kDeviceFault, kDiskFull };

Ending ending_of(coreapi::Outcome outcome) {
  switch (outcome) {
    case coreapi::Outcome::kFinished:
      return Ending::kFinished;
    case coreapi::Outcome::kInterrupted:
    case coreapi::Outcome::kRestart:
      return Ending::kInterrupted;
    case coreapi::Outcome::kBadUnit:
    case coreapi::Outcome::kUnstable:
      return Ending::kFailed;
    case coreapi::Outcome::kDeviceFault:
      return Ending::kDeviceFault;
    case coreapi::Outcome::kDiskFull:
      return Ending::kDiskFull;
    case coreapi::Outcome::kHostFault:
      break;
  }
  return Ending::kHostFault;
}

/// For a core that gave no verdict.
Ending ending_of(int code, ExitCause cause) {
  using namespace coreapi;
  if (cause != ExitCause::kExited) {
    return cause == ExitCause::kCrashed ? Ending::kCrashed : Ending::kInterrupted;
  }
  switch (code) {
    case kFinishedUnit:
      return Ending::kFinished;
    case kInterrupted:
    case kClientDied:
      return Ending::kInterrupted;
    case kBadFileFormat:
    case kBadFrameChecksum:
    case kBadWorkUnit:
    case kBadWorkChecksum:
    case kUnstableMachine:
    case kEarlyUnitEnd:
      return Ending::kFailed;
    case kCoreStartupError:
    case kBadCoreFiles:
    case kBadArguments:
    case kFileIoError:
    case kMallocError:
    case kGpuInitializationError:
    case kGpuUnavailableError:
    case 127:  // WU_STALLED, but also what the dynamic loader exits with.
      return Ending::kHostFault;
    default:
      return Ending::kCrashed;
  }
}

Ending classify(const CoreRun& run, const CoreExited& exit) {
  const Ending told = exit.verdict ? ending_of(exit.verdict->outcome) : ending_of(exit.code, exit.cause);
  if (run.task == Task::kFold && exit.result_is_finished) {
    return Ending::kFinished;
  }
  if (told == Ending::kFinished) {
    return exit.has_result || run.task == Task::kSelfTest ? told : Ending::kCrashed;
  }
  if (told == Ending::kDiskFull) {
    return told;
  }
  if (run.disturbed || (run.stopped_at && !run.stalled)) {
    return Ending::kInterrupted;
  }
  const Ending ending = run.stalled ? Ending::kCrashed : told;
  if (ending == Ending::kCrashed && run.progress.fast_path && run.thread_percent == 0) {
    // A self-test turns to the fast path only when the device has passed.
    return run.task == Task::kSelfTest ? Ending::kFinished : Ending::kInterrupted;
  }
  return ending;
}

Reason explain(const CoreRun& run, const CoreExited& exit) {
  if (run.stalled) {
    return {fmt::format("the core made no progress while {}", coreapi::phase_name(run.progress.phase)),
            kSeeDoctor};
  }
  if (exit.verdict && !exit.verdict->reason.empty()) {
    const bool disk_full = exit.verdict->outcome == coreapi::Outcome::kDiskFull;
    // It may follow a label in the log, where it must not pass for the daemon's own words.
    const std::string said = log::defuse(":" + exit.verdict->reason).substr(1);
    return {(disk_full ? "the disk is full: " : "") + said, exit.verdict->remedy};
  }
  const std::string how =
      exit.cause != ExitCause::kExited
          ? "was ended by " + exit.ended_by
          : fmt::format("exited with {} ({})", coreapi::exit_code_name(exit.code), exit.code);
  return {fmt::format("the core {}{}{}", how, exit.last_words.empty() ? "" : ": ", exit.last_words),
          kSeeDoctor};
}

void record_test(Turn& turn, const CoreRun& run, bool passed) {
  const std::string key = test_key(run.core, run.fingerprint);
  if (passed ? turn.state.passed_tests.insert(key).second : turn.state.passed_tests.erase(key) > 0) {
    turn.effects.changes.emplace_back(TestResult{key, passed});
  }
}

/// Makes the slot wait. Unless only the disk is at fault, the device is tested before it is used again.
void suspend_slot(Turn& turn, const CoreRun& run, const Failure& failure) {
  Slot& slot = turn.state.slots.at(run.slot);
  if (!slot.spec || slot.spec->fingerprint != run.fingerprint) {
    return;
  }
  turn.back_off(slot.fault, failure, kFaultCap, label(run.slot));
  if (slot.fault.failures == 1) {
    turn.effects.failures.push_back({slot.id, failure.reason});
  }
  if (failure.fault != Fault::kDiskFull) {
    record_test(turn, run, false);
    turn.act(ProbeDevices{});
  }
  slot.quarantined = failure.fault == Fault::kDevice;
}

/// The fault may lie with the device or with one lab's core. So the other labs' cores must pass again, and
/// get the next turn to try.
void try_other_labs(Turn& turn, const CoreRun& run, const LabId& lab, const Reason& reason) {
  if (!has_other_lab(turn.state, lab)) {
    return;
  }
  Slot& slot = turn.state.slots.at(run.slot);
  for (const auto& [id, account] : slot.accounts) {
    record_test(turn, {.fingerprint = run.fingerprint, .core = account.last_core}, false);
  }
  LabAccount& account = open_account(slot, lab);
  account.refused = false;
  turn.back_off(account.fetch,
                {Fault::kDevice, {"its core failed the self-test", reason.remedy}, kRelaunchCap}, 1h,
                label(slot.id) + lab_prefix(turn.state, lab));
}

void after_self_test(Turn& turn, const CoreRun& run, Unit& unit, Ending ending, const Reason& reason) {
  if (ending == Ending::kFinished) {
    turn.info(label(run.slot) + "The device passed its self-test");
    record_test(turn, run, true);
    Slot& slot = turn.state.slots.at(run.slot);
    if (std::exchange(slot.quarantined, false)) {
      slot.fault = {};
    }
  } else if (ending == Ending::kDiskFull) {
    suspend_slot(turn, run, {Fault::kDiskFull, reason});
  } else if (ending != Ending::kInterrupted) {
    suspend_slot(turn, run, {Fault::kDevice, {"the self-test failed: " + reason.text, reason.remedy}});
    try_other_labs(turn, run, unit.terms.lab, reason);
    turn.acquit_units_of(run.slot);
  } else if (!run.stopped_at) {
    turn.back_off(unit.backoff, {Fault::kHost, reason}, kRelaunchCap, label(unit));
  }
}

void after_hand_back(Turn& turn, const CoreRun& run, Unit& unit, Ending ending, const Reason& reason) {
  if (ending == Ending::kFinished) {
    turn.deliver(unit, Delivery::kHandedBack);
  } else if (ending != Ending::kInterrupted && ending != Ending::kDiskFull && unit.untouched) {
    turn.deliver(unit, Delivery::kDumped);
  } else if (!run.stopped_at) {
    turn.keep(unit, reason);
  }
}

/// Counts an error against the unit, and returns whether it has had too many.
bool charge(Turn& turn, Unit& unit) {
  unit.errors += 1;
  turn.save(unit);
  return unit.errors >= turn.state.policy.max_unit_errors;
}

/// It costs the unit nothing, but one that never gets anywhere here is better off on another machine.
void after_interruption(Turn& turn, Unit& unit, const Reason& reason) {
  turn.back_off(unit.backoff, {Fault::kHost, {reason.text + "; the unit is kept", reason.remedy}},
                kRelaunchCap, label(unit));
  if (unit.backoff.failures >= kMaxFruitlessLaunches && checkpoint_can_travel(unit) && !unit.delivery()) {
    unit.failure = reason.text;
    unit.suspected = Delivery::kHandedBack;
  }
}

/// Returns whether the ending is dealt with.
bool after_sharing(Turn& turn, const CoreRun& run, Unit& unit, const CoreExited& exit, Ending ending) {
  const bool bad_state = exit.verdict && exit.verdict->outcome == coreapi::Outcome::kRestart;
  if (ending == Ending::kFinished || ending == Ending::kDiskFull ||
      (ending == Ending::kInterrupted && !bad_state)) {
    return false;
  }
  Slot& slot = turn.state.slots.at(run.slot);
  const Reason reason = explain(run, exit);
  if (ending == Ending::kHostFault && !run.first_step) {
    cap_concurrency(turn, slot,
                    static_cast<int>(allocate(turn.state, slot, turn.now).active_units.size()) - 1, reason);
  } else {
    // Alone it got past its last failure, so the fault lies with the sharing.
    if (!slot.sharing.failed.insert(run.unit).second) {
      slot.sharing.failed.clear();
      cap_concurrency(turn, slot, 1, {"cores fail under MPS and not without it", "Set units-per-gpu to 1"});
    }
    unit.alone_until_step = std::max(run.progress.step, unit.checkpoint_step);
    turn.warn(
        fmt::format("{}{}. The GPU was shared, so this costs the unit nothing; it goes on alone for a while, "
                    "and nothing needs doing",
                    label(unit), reason.text));
  }
  return true;
}

void after_fold(Turn& turn, const CoreRun& run, Unit& unit, const CoreExited& exit) {
  const Reason reason = explain(run, exit);
  // v8 dumps a unit whose core left no result; our server takes the log instead, and so learns of the
  // failure.
  const Delivery failed = exit.has_result || unit.terms.extended ? Delivery::kFailed : Delivery::kDumped;
  const Ending ending = classify(run, exit);
  if (run.held && ending != Ending::kFinished) {
    // Beside a running core, a failure proves nothing about unit or device.
    unit.needs_whole_device = unit.needs_whole_device || !run.stopped_at || run.stalled;
    return;
  }
  if (run.thread_percent > 0 && after_sharing(turn, run, unit, exit, ending)) {
    return;
  }
  if (ending != Ending::kFinished && ending != Ending::kInterrupted && !unit.delivery()) {
    unit.failure = reason.text;
  }
  switch (ending) {
    case Ending::kFinished:
      unit.failure.clear();
      unit.checkpoint_step = unit.total_steps;
      unit.reported_step.reset();
      turn.state.slots.at(run.slot).fault = {};
      turn.deliver(unit, Delivery::kFinished);
      break;
    case Ending::kInterrupted:
      if (!run.stopped_at || run.stalled) {
        after_interruption(turn, unit,
                           exit.cause == ExitCause::kKilled && !run.stalled
                               ? Reason{"the core was killed from outside",
                                        "If this repeats, the machine may be short of memory"}
                               : reason);
      }
      break;
    case Ending::kFailed:
    case Ending::kCrashed:
      if (charge(turn, unit) || ending == Ending::kFailed) {
        turn.warn(label(unit) + reason.text +
                  ". A test of the device will tell whether the unit is at fault; nothing needs doing yet");
        unit.suspected = failed;
      } else {
        turn.back_off(unit.backoff, {Fault::kHost, reason}, kRelaunchCap, label(unit));
      }
      record_test(turn, run, false);
      break;
    case Ending::kHostFault:
    case Ending::kDeviceFault:
      // A sound device that cannot run this unit, for want of memory say, passes it on without blame.
      if (charge(turn, unit) && checkpoint_can_travel(unit)) {
        unit.suspected = Delivery::kHandedBack;
      }
      suspend_slot(turn, run, {Fault::kHost, reason});
      // Its --info passes whatever ails the device, so nothing else would end the tries.
      if (Slot& slot = turn.state.slots.at(run.slot);
          unit.core && !unit.core->native && slot.fault.failures >= kMaxForeignCoreFaults) {
        slot.halted = true;
        turn.warn(fmt::format("{}Pausing after {} failures. Mend the cause, and run pleatctl unpause",
                              label(slot.id), slot.fault.failures));
      }
      break;
    case Ending::kDiskFull:
      suspend_slot(turn, run, {Fault::kDiskFull, reason});
      break;
  }
}

CoreRun take_run(Turn& turn, RunId id) {
  CoreRun run = std::move(turn.state.runs.at(id));
  turn.state.runs.erase(id);
  Unit& unit = turn.state.units.at(run.unit);
  unit.job = {};
  unit.step_time = run.task == Task::kFold && run.step_time() ? run.step_time() : unit.step_time;
  return run;
}

void count_steps(Turn& turn, const CoreRun& run, std::int64_t steps, Duration time) {
  if (run.task == Task::kFold) {
    turn.state.units.at(run.unit).run_time += time;
  }
  Slot& slot = turn.state.slots.at(run.slot);
  if (const Unit* oldest = slot.sharing.full_since ? allocate(turn.state, slot, turn.now).oldest : nullptr) {
    measure_concurrency(turn, slot, *oldest, run, steps, time);
  }
}

/// Another maker's core may write no checkpoint when it is stopped, and the step at which it stopped stays in
/// its file until it has gone back to an earlier one.
void follow_foreign_core(Turn& turn, CoreRun& run, Unit& unit) {
  const std::int64_t step = run.progress.step;
  if (const std::int64_t before = unit.reported_step.value_or(unit.checkpoint_step); step < before) {
    turn.info(fmt::format("{}The core went back from step {} to {}, its last checkpoint", label(unit), before,
                          step));
    run.first_step = {turn.now.mono, step};
    run.stepped_at = turn.now.mono;
    run.pace.reset();
  }
  unit.reported_step = step;
}

void show_opened(Turn& turn, Slot& slot, const coreapi::Opened& opened) {
  if (std::exchange(slot.opened, opened).value_or(coreapi::Opened{}).fallbacks != opened.fallbacks) {
    for (const coreapi::Fallback& fallback : opened.fallbacks) {
      turn.warn(fmt::format("{}Folding on {} instead of {}: {}", label(slot.id), opened.platform,
                            fallback.platform, to_string({fallback.reason, fallback.remedy})));
    }
  }
}

void log_exit(Turn& turn, const Unit& unit, const CoreExited& exit) {
  const bool from_outside = exit.cause == ExitCause::kEndedFromOutside || exit.cause == ExitCause::kKilled;
  const int code = from_outside ? coreapi::kInterrupted : exit.code;
  const bool ordinary = !from_outside && (code == coreapi::kFinishedUnit || code == coreapi::kInterrupted);
  turn.act(Log{ordinary ? log::Level::kInfo : log::Level::kWarning,
               fmt::format("{}FahCore returned: {} ({} = 0x{:x})", label(unit), coreapi::exit_code_name(code),
                           code, code)});
}

}  // namespace

void on_event(Turn& turn, const CoreProgressed& event) {
  CoreRun& run = turn.state.runs.at(event.run);
  const coreapi::Progress& next = event.progress;
  const coreapi::Progress last = std::exchange(run.progress, next);
  if (next.phase == coreapi::Phase::kStepping && last.phase == next.phase && next.step > last.step) {
    count_steps(turn, run, next.step - last.step, turn.now.mono - run.stepped_at);
  }
  if (next.phase != last.phase || next.step > last.step) {
    run.stepped_at = turn.now.mono;
  }
  if (next.phase != last.phase || next.step > last.step || next.activity > last.activity) {
    run.advanced_at = turn.now.mono;
  }
  if (run.task != Task::kFold) {
    return;
  }
  if (next.phase != last.phase) {
    turn.act(Log{log::Level::kDebug, fmt::format("{}The core is {}", label(turn.state.units.at(run.unit)),
                                                 coreapi::phase_name(next.phase))});
  }
  const auto is_ready = [](coreapi::Phase phase) {
    return phase == coreapi::Phase::kHeld || phase == coreapi::Phase::kStepping;
  };
  if (is_ready(next.phase) && !is_ready(last.phase)) {
    turn.state.slots.at(run.slot).load_time = turn.now.mono - run.launched_at;
  }
  if (next.phase == coreapi::Phase::kStepping && !run.first_step) {
    run.first_step = {turn.now.mono, next.step};
    if (run.opened) {
      show_opened(turn, turn.state.slots.at(run.slot), *run.opened);
    }
  }
  Unit& unit = turn.state.units.at(run.unit);
  if (unit.core && !unit.core->native && next.total_steps > 0) {
    follow_foreign_core(turn, run, unit);
  }
  measure_pace(turn, run);
  if (next.ns_per_day > 0) {
    unit.ns_per_day = next.ns_per_day;
  }
  if (next.total_steps > 0 &&
      (next.total_steps != unit.total_steps || next.checkpoint_step > unit.checkpoint_step)) {
    if (next.checkpoint_step > unit.checkpoint_step) {
      // Real progress clears the record of unit and slot, and shows that the device outlived any sleep.
      unit.checkpoint_step = next.checkpoint_step;
      unit.errors = 0;
      if (unit.checkpoint_step > unit.alone_until_step) {
        unit.alone_until_step.reset();
      }
      Slot& slot = turn.state.slots.at(run.slot);
      unit.backoff = slot.fault = {};
      if (run.thread_percent > 0 && run.first_step && next.checkpoint_step > run.first_step->second) {
        slot.sharing.failed.clear();
      }
      run.disturbed = run.disturbed && !run.first_step;
    }
    unit.total_steps = next.total_steps;
    turn.save(unit);
  }
}

void on_event(Turn& turn, const CoreOpened& event) {
  CoreRun& run = turn.state.runs.at(event.run);
  Slot& slot = turn.state.slots.at(run.slot);
  if (run.thread_percent > 0 && !event.opened.shared) {
    cap_concurrency(
        turn, slot, 1,
        {"the core did not connect to MPS", "See the log for MPS's errors, or set units-per-gpu to 1"});
  }
  if (!run.held || !slot.opened) {
    show_opened(turn, slot, event.opened);
  } else if (slot.opened->platform != event.opened.platform ||
             slot.opened->fallbacks.size() < event.opened.fallbacks.size()) {
    // The better platform may only have been short of memory.
    turn.state.units.at(run.unit).needs_whole_device = true;
    return;
  } else {
    run.opened = event.opened;
  }
  if (run.task == Task::kFold) {
    Unit& unit = turn.state.units.at(run.unit);
    unit.platform = event.opened.platform;
    unit.atoms = event.opened.atoms;
    turn.save(unit);
  }
}

void on_event(Turn& turn, const CoreExited& event) {
  const CoreRun run = take_run(turn, event.run);
  Unit& unit = turn.state.units.at(run.unit);
  switch (run.task) {
    case Task::kFold:
      log_exit(turn, unit, event);
      if (unit.energy_wh || unit.best_steps_per_s > 0 || unit.run_time > Duration{}) {
        turn.save(unit);
      }
      after_fold(turn, run, unit, event);
      break;
    case Task::kSelfTest:
      if (event.verdict && event.verdict->outcome == coreapi::Outcome::kDeviceFault) {
        // Around a stop or a sleep this does not condemn the device, but it is doubt enough to spare the
        // units.
        turn.acquit_units_of(run.slot);
      }
      after_self_test(turn, run, unit, classify(run, event), explain(run, event));
      break;
    case Task::kHandBack:
      if (event.result_is_finished) {
        turn.deliver(unit, Delivery::kFinished);
      } else {
        after_hand_back(turn, run, unit, classify(run, event), explain(run, event));
      }
      break;
  }
}

void on_event(Turn& turn, const LaunchFailed& event) {
  const CoreRun run = take_run(turn, event.run);
  Unit& unit = turn.state.units.at(run.unit);
  const Failure& failure = event.failure;
  if (failure.fault == Fault::kCoreDamaged) {
    turn.back_off(unit.backoff, failure, kRelaunchCap, label(unit));
    unit.core.reset();
  } else if (failure.fault == Fault::kUnitDamaged) {
    turn.back_off(unit.backoff, failure, kRelaunchCap, label(unit));
    unit.enter(Phase::kDownloading);
    turn.save(unit);
  } else if (failure.fault == Fault::kNoSharing) {
    cap_concurrency(turn, turn.state.slots.at(run.slot), 1, failure.reason);
  } else if (run.held) {
    unit.needs_whole_device = true;
  } else if (run.task == Task::kHandBack) {
    after_hand_back(turn, run, unit, Ending::kHostFault, failure.reason);
  } else {
    suspend_slot(turn, run, failure);
  }
}

}  // namespace pleat::engine
