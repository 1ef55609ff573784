// Feeds events to the engine on a hand-turned clock, and records what it asks for.
#pragma once

#include <algorithm>

#include "pleat/client/engine/engine.h"
#include "pleat/client/engine/status.h"

namespace pleat::engine {

using namespace std::chrono_literals;

inline SlotSpec gpu_slot(SlotId id, const std::string& driver = "1") {
  const std::string device = "gpu:0" + std::to_string(id);
  return {id, SlotType::kGpu, device, device, device + " " + driver};
}

class EngineDriver {
 public:
  void send(const Event& event) {
    Step next = step(std::move(state), event, now);
    state = std::move(next.state);
    wake_at = next.effects.wake_at;
    for (const Change& change : next.effects.changes) {
      if (const auto* alert = std::get_if<AlertChange>(&change)) {
        alerts.push_back(*alert);
      }
    }
    actions_.insert(actions_.end(), next.effects.actions.begin(), next.effects.actions.end());
  }

  /// Lets time pass, with a Tick whenever the engine asked for one.
  void pass(Duration duration) {
    const MonoTime end = now.mono + duration;
    while (now.mono < end) {
      const Duration leap = std::min(wake_at.value_or(end), end) - now.mono;
      now = {now.mono + leap, now.wall + leap};
      send(Tick{});
    }
  }

  template <typename Wanted>
  bool asked() const {
    return std::ranges::any_of(actions_,
                               [](const Action& action) { return std::holds_alternative<Wanted>(action); });
  }

  /// Removes and returns the oldest such action; throws if there is none.
  template <typename Wanted>
  Wanted take() {
    const auto found = std::ranges::find_if(
        actions_, [](const Action& action) { return std::holds_alternative<Wanted>(action); });
    Wanted action = std::get<Wanted>(actions_.at(found - actions_.begin()));
    actions_.erase(found);
    return action;
  }

  UnitTerms terms(const UnitId& id) const {
    return {.id = id,
            .type = SlotType::kGpu,
            .core = {0x50, "url", "hash"},
            .deadline = now.wall + 48h,
            .extended = true};
  }

  /// Answers a request up to the point where the core is installed.
  void offer(const UnitId& id) {
    send(WorkOffered{take<RequestWork>().slot, terms(id)});
    send(CoreInstalled{take<InstallCore>().unit, {.native = true}});
  }

  void end(RunId run, coreapi::Outcome outcome, const std::string& reason = "") {
    send(CoreExited{.run = run, .verdict = coreapi::Verdict{outcome, reason}, .has_result = true});
  }

  /// Answers a request all the way to a running core.
  RunId start_folding(const UnitId& id) {
    offer(id);
    if (asked<LaunchCore>()) {
      end(take<LaunchCore>().run, coreapi::Outcome::kFinished);
    }
    send(Downloaded{terms(take<Download>().unit)});
    return take<LaunchCore>().run;
  }

  SlotStatus slot(std::size_t index = 0) const { return describe(state, now).slots.at(index); }

  State state;
  std::vector<AlertChange> alerts;
  Now now{MonoTime(1h), WallTime(1000h)};
  std::optional<MonoTime> wake_at;

 private:
  std::vector<Action> actions_;
};

}  // namespace pleat::engine
