#include "batch.h"

#include <algorithm>

#include "pleat/client/engine/names.h"
#include "pleat/client/engine/status.h"

namespace pleat::engine {
namespace {

/// A scheduler signals every process of the job, which can interrupt the core that packs the checkpoint.
constexpr int kMaxHandBackTries = 3;

bool is_out_of_order(const SlotStatus& slot) {
  return slot.state == SlotState::kDisabled || slot.state == SlotState::kFailed;
}

/// Whether something is under way for the unit that may yet lead to folding, or to a result being taken.
bool is_hopeful(const UnitStatus& unit, const Status& status) {
  const auto slot = std::ranges::find(status.slots, unit.record.slot, &SlotStatus::id);
  const bool stranded = !unit.record.delivery() && (slot == status.slots.end() || is_out_of_order(*slot));
  return !stranded && !unit.retry_in;
}

std::string first_reason(const Status& status, ExitCode code) {
  for (const SlotStatus& slot : status.slots) {
    if (slot.reason && (code == ExitCode::kCannotFold || slot.state == SlotState::kReady)) {
      return to_string(*slot.reason);
    }
  }
  return "no slot has anything to fold";
}

bool is_all_paused(const Status& status) {
  const auto slots_that_are = [&](SlotState state) {
    return std::ranges::count(status.slots, state, &SlotStatus::state);
  };
  return slots_that_are(SlotState::kPaused) > 0 && slots_that_are(SlotState::kReady) == 0 &&
         status.units.empty();
}

/// An answer that is on its way is waited for.
std::optional<ExitCode> lack_of_work(const State& state, const Status& status) {
  if (status.reason ||
      std::ranges::any_of(status.units, [&](const UnitStatus& unit) { return is_hopeful(unit, status); })) {
    return std::nullopt;
  }
  if (std::ranges::all_of(status.slots, is_out_of_order)) {
    return ExitCode::kCannotFold;
  }
  return state.policy.cannot_fetch ? ExitCode::kNoServer : state.batch.last_failure;
}

void stop_because(Turn& turn, ExitCode code, const std::string& why) {
  turn.info("Stopping, since " + why);
  turn.state.exit_code = code;
  on_event(turn, Shutdown{});
}

/// Returns whether it has begun a stop. A pause is not a lack of work.
bool watch_for_work(Turn& turn) {
  const State& state = turn.state;
  Batch& batch = turn.state.batch;
  const std::optional<Duration> wait = state.policy.batch.no_work_wait;
  const bool folding = std::ranges::any_of(state.runs, [](const auto& entry) {
    return entry.second.task == coreapi::Task::kFold && !entry.second.held;
  });
  const Status status = wait && !folding ? describe(state, turn.now) : Status();
  const bool content = folding || is_all_paused(status);
  if (std::exchange(batch.content, content) || content) {
    batch.last_content = turn.now.mono;
  }
  if (!wait || content) {
    return false;
  }
  turn.wake_by(batch.last_content + *wait);
  const Duration waited = turn.now.mono - batch.last_content;
  const std::optional<ExitCode> code = waited >= *wait ? lack_of_work(state, status) : std::nullopt;
  if (code) {
    stop_because(
        turn, *code,
        fmt::format("nothing has folded for {}: {}", format_duration(waited), first_reason(status, *code)));
  }
  return code.has_value();
}

/// "Finish" is forgotten at the next start, but would replace a person's pause, which is not.
bool take_no_more_work(Turn& turn) {
  bool changed = false;
  for (const SlotStatus& slot : describe(turn.state, turn.now).slots) {
    const bool may_be_paused = slot.state == SlotState::kPaused || slot.state == SlotState::kStopping ||
                               slot.state == SlotState::kDisabled;
    if (!may_be_paused && turn.state.batch.finishing.insert(slot.id).second) {
      on_event(turn, SetIntent{slot.id, Intent::kFinish});
      changed = true;
    }
  }
  return changed;
}

/// A server without Pleat's extensions could only be told that the unit is dumped, so its units stay.
bool give_units_up(Turn& turn) {
  bool changed = false;
  for (auto& [id, unit] : turn.state.units) {
    if (!unit.delivery() && (unit.terms.extended || unit.phase() == Phase::kOffered) &&
        unit.hand_back_tries++ < kMaxHandBackTries) {
      turn.info(fmt::format("Handing unit {:02} back before stopping", unit.queue_id));
      on_event(turn, GiveUp{id, Delivery::kHandedBack});
      changed = true;
    }
  }
  return changed;
}

bool hand_back_all(Turn& turn) {
  State& state = turn.state;
  const bool closed_slots = take_no_more_work(turn);
  if (give_units_up(turn) || closed_slots) {
    return true;
  }
  const bool leaving =
      std::ranges::any_of(state.units, [](const auto& entry) { return entry.second.delivery().has_value(); });
  if (leaving && turn.now.mono < *state.batch.hand_back_deadline) {
    turn.wake_by(*state.batch.hand_back_deadline);
    return false;
  }
  if (const std::size_t kept = state.units.size(); kept > 0) {
    turn.warn(fmt::format(
        "{} unit{} not be handed back, since {}. Start pleatd again in {} to go on from there", kept,
        kept == 1 ? " could" : "s could",
        leaving ? "hand-back-timeout has passed" : "the server or core cannot take a checkpoint back",
        state.policy.data_directory));
    state.exit_code = ExitCode::kUnitsKept;
  }
  state.shutting_down = true;
  return true;
}

}  // namespace

void note_failure(Batch& batch, Fault fault) {
  batch.last_failure = fault == Fault::kNoWork                                ? ExitCode::kNoWork
                       : fault == Fault::kNetwork || fault == Fault::kInvalid ? ExitCode::kNoServer
                                                                              : ExitCode::kCannotFold;
}

void on_event(Turn& turn, const Shutdown& /*event*/) {
  State& state = turn.state;
  const std::optional<Duration> timeout = state.policy.batch.hand_back_timeout;
  turn.effects.stopping = timeout.value_or(0s) + state.policy.max_shutdown_wait;
  if (state.batch.hand_back_deadline) {
    return;
  }
  if (!timeout) {
    state.shutting_down = true;
    return;
  }
  state.batch.hand_back_deadline = turn.now.mono + *timeout;
  // An upload that failed earlier has no later chance.
  for (auto& [id, unit] : state.units) {
    unit.backoff.until = {};
  }
}

bool tend_batch(Turn& turn) {
  const State& state = turn.state;
  if (state.shutting_down) {
    return false;
  }
  if (state.batch.hand_back_deadline) {
    return hand_back_all(turn);
  }
  if (const std::optional<Duration> most = state.policy.batch.max_run_time) {
    if (turn.now.mono >= state.batch.started + *most) {
      stop_because(turn, ExitCode::kOutOfTime,
                   fmt::format("max-run-time of {} has passed", format_duration(*most)));
      return true;
    }
    turn.wake_by(state.batch.started + *most);
  }
  return watch_for_work(turn);
}

}  // namespace pleat::engine
