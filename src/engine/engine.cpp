#include "pleat/engine/engine.h"

#include "turn.h"

namespace pleat::engine {
namespace {

constexpr Duration kDisturbance = 30s;

/// A sleep shows as the wall clock running ahead of the monotonic one, or, when the whole machine was frozen,
/// as a wake-up that comes far too late. Either can kill a GPU context, and neither is the fault of unit or
/// device.
void notice_disturbance(Turn& turn) {
  const State& state = turn.state;
  if (!state.last_event) {
    return;
  }
  const Duration drift = (turn.now.wall - state.last_event->wall) - (turn.now.mono - state.last_event->mono);
  const bool overslept = state.wake_at && turn.now.mono - *state.wake_at > kDisturbance;
  if (std::chrono::abs(drift) <= kDisturbance && !overslept) {
    return;
  }
  turn.info("The machine slept or its clock jumped; carrying on");
  for (auto& [id, run] : turn.state.runs) {
    run.disturbed = true;
    run.advanced_at = turn.now.mono;
    run.first_step.reset();
    if (run.stopped_at) {
      run.stopped_at = turn.now.mono;
    }
  }
}

}  // namespace

Step step(State state, const Event& event, Now now) {
  Turn turn{state, now, {}};
  notice_disturbance(turn);
  std::visit([&](const auto& happened) { on_event(turn, happened); }, event);
  reconcile(turn);
  state.last_event = now;
  state.wake_at = turn.effects.wake_at;
  Effects effects = std::move(turn.effects);
  return {std::move(state), std::move(effects)};
}

}  // namespace pleat::engine
