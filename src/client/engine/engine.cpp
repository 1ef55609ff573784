#include "pleat/client/engine/engine.h"

#include "rules/rule_verdict.h"
#include "turn.h"

namespace pleat::engine {
namespace {

constexpr Duration kDisturbance = 30s;

/// A sleep shows as the wall clock running ahead of the monotonic one, or, when the whole machine was frozen,
/// as a wake-up that comes far too late. Either can kill a GPU context, and neither is the fault of unit or
/// device.
bool notice_disturbance(Turn& turn) {
  const State& state = turn.state;
  if (!state.last_event) {
    return false;
  }
  const Duration drift = (turn.now.wall - state.last_event->wall) - (turn.now.mono - state.last_event->mono);
  const bool overslept = state.wake_at && turn.now.mono - *state.wake_at > kDisturbance;
  if (std::chrono::abs(drift) <= kDisturbance && !overslept) {
    return false;
  }
  turn.info("The machine slept or its clock jumped; carrying on");
  distrust_gpus(turn);
  for (auto& [id, run] : turn.state.runs) {
    run.disturbed = true;
    run.advanced_at = turn.now.mono;
    run.first_step.reset();
    if (run.stopped_at) {
      run.stopped_at = turn.now.mono;
    }
  }
  return true;
}

/// Every core reports once a second. Were each report to visit every slot, the daemon's cost would grow with
/// the square of their number.
std::optional<SlotId> only_slot_affected(const State& state, const Event& event) {
  if (const auto* report = std::get_if<CoreProgressed>(&event)) {
    const CoreRun& run = state.runs.at(report->run);
    return report->progress.phase == run.progress.phase ? std::optional(run.slot) : std::nullopt;
  }
  if (const auto* transfer = std::get_if<Transferred>(&event)) {
    return state.units.at(transfer->unit).slot;
  }
  if (const auto* read = std::get_if<SensorsRead>(&event);
      read != nullptr && state.slots.contains(read->slot)) {
    return read->slot;
  }
  return std::nullopt;
}

}  // namespace

Step step(State state, const Event& event, Now now) {
  Turn turn{state, now, {}};
  const bool all_due = notice_disturbance(turn) || (state.wake_at && now.mono >= *state.wake_at);
  const std::optional<SlotId> slot = all_due ? std::nullopt : only_slot_affected(state, event);
  std::visit([&](const auto& happened) { on_event(turn, happened); }, event);
  if (slot) {
    turn.wake_by(state.wake_at.value_or(MonoTime{}));
    reconcile(turn, state.slots.at(*slot));
  } else {
    reconcile(turn);
  }
  state.last_event = now;
  state.wake_at = turn.effects.wake_at;
  Effects effects = std::move(turn.effects);
  return {std::move(state), std::move(effects)};
}

}  // namespace pleat::engine
