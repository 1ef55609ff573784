// One step of the engine: the state being changed, the time, and the effects so far.
#pragma once

#include "pleat/client/engine/effects.h"
#include "pleat/client/engine/events.h"
#include "pleat/client/engine/state.h"

namespace pleat::engine {

using namespace std::chrono_literals;

struct Turn {
  State& state;
  Now now;
  Effects effects;

  void act(Action action) { effects.actions.push_back(std::move(action)); }
  void save(const UnitRecord& unit) { effects.changes.emplace_back(unit); }
  void save(const SlotRecord& slot) { effects.changes.emplace_back(slot); }
  void save(const LabAccountRecord& account) { effects.changes.emplace_back(account); }
  void info(std::string text) { act(Log{log::Level::kInfo, std::move(text)}); }
  void warn(std::string text) { act(Log{log::Level::kWarning, std::move(text)}); }

  /// Asks for a Tick at `time` or before, if that is still to come.
  void wake_by(MonoTime time);
  /// Whether the back-off has ended; if not, asks to be woken when it does.
  bool due(const Backoff& backoff);
  /// Counts a failure, waits twice as long as last time, with jitter, up to `cap`, and logs it after `label`.
  void back_off(Backoff& backoff, const Failure& failure, Duration cap, const std::string& label);

  /// Adds the unit to its slot, unless it is known.
  bool adopt(const UnitRecord& unit);
  /// Forgets the errors of the slot's units, once its device has proved bad or has changed.
  void acquit_units_of(SlotId slot);
  /// Calls off a hand-back that cannot be made. The checkpoint is worth more here than a dump is to the
  /// server.
  void keep(Unit& unit, const Reason& reason);
  /// Moves the unit to kSending.
  void deliver(Unit& unit, Delivery delivery);
  /// Ends the unit's life; `unit` dangles afterwards.
  void close(Unit& unit, Outcome outcome, double credit = 0);
};

/// "FS01:"
std::string label(SlotId slot);
/// "WU00:FS01:"
std::string label(const UnitRecord& unit);
/// "id:00 state:SEND error:NO_ERROR project:...", as FAHClient logs a unit.
std::string summary(const UnitRecord& unit);

/// Whether the server takes a checkpoint and, as far as is known, the core can pack one.
bool checkpoint_can_travel(const Unit& unit);
int free_queue_id(const State& state);
/// Whoever says "finish" expects to wait for one unit, not two. One that could only be dumped is folded.
void give_back_units_fetched_ahead(Turn& turn, const Slot& slot);
/// The key of `passed_tests`.
std::string test_key(const std::string& core, const std::string& fingerprint);
/// The process that works for the unit, if any.
const CoreRun* run_of(const State& state, const Unit& unit);
std::vector<const CoreRun*> runs_on(const State& state, const Slot& slot);

// What each event changes. Starting work is left to reconcile().
void on_event(Turn& turn, const Restored& event);
void on_event(Turn& turn, const Configured& event);
void on_event(Turn& turn, const SetIntent& event);
void on_event(Turn& turn, const GiveUp& event);
void on_event(Turn& turn, const Shutdown& event);
void on_event(Turn& turn, const WorkOffered& event);
void on_event(Turn& turn, const RequestFailed& event);
void on_event(Turn& turn, const CoreInstalled& event);
void on_event(Turn& turn, const Downloaded& event);
void on_event(Turn& turn, const Sent& event);
void on_event(Turn& turn, const JobFailed& event);
void on_event(Turn& turn, const Transferred& event);
void on_event(Turn& turn, const ExpiryChecked& event);
void on_event(Turn& turn, const CoreProgressed& event);
void on_event(Turn& turn, const CoreOpened& event);
void on_event(Turn& turn, const CoreExited& event);
void on_event(Turn& turn, const LaunchFailed& event);
void on_event(Turn& turn, const Sensed& event);
void on_event(Turn& turn, const SensorsRead& event);
void on_event(Turn& turn, const ScreensaverShown& event);
void on_event(Turn& turn, const NewsHeard& event);
inline void on_event(Turn& /*turn*/, const Tick& /*event*/) {}

/// Starts and stops whatever makes the world match the scheduler's wishes.
void reconcile(Turn& turn);
/// The same for one slot, after an event that can matter to no other.
void reconcile(Turn& turn, Slot& slot);

}  // namespace pleat::engine
