// An alert is stored, so that a restart neither repeats its start nor forgets its end. It therefore ends only
// on evidence, such as a step that is made, and never because a new daemon has yet to meet the trouble.
#include "alerts.h"

#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/client/engine/names.h"

#include "labs/choice.h"

namespace pleat::engine {
namespace {

bool is_tending_alerts(const State& state) {
  return state.configured && state.policy.tends_alerts && !state.shutting_down;
}

void start_alert(Turn& turn, const AlertKey& key, const Reason& reason) {
  const Alert alert{key, reason, turn.now.wall};
  if (turn.state.alerts.emplace(key, alert).second) {
    turn.warn("Alert: " + to_string(reason));
    turn.effects.changes.emplace_back(AlertChange{alert});
  }
}

void end_alert(Turn& turn, const AlertKey& key, const std::string& why) {
  if (const auto ended = turn.state.alerts.extract(key)) {
    turn.info("Alert over: " + why);
    turn.effects.changes.emplace_back(AlertChange{{key, {why}, ended.mapped().since}, true});
  }
}

/// A core that starts and fails again and again is not folding.
bool is_making_steps(const State& state, const Slot& slot) {
  return std::ranges::any_of(runs_on(state, slot), [&](const CoreRun* run) {
    const std::optional<CoreInfo>& core = state.units.at(run->unit).core;
    const coreapi::Phase phase = run->progress.phase;
    return run->task == coreapi::Task::kFold &&
           (phase == coreapi::Phase::kFinishing || phase == coreapi::Phase::kMinimizing ||
            (phase == coreapi::Phase::kStepping && (run->step_time() || (core && !core->native))));
  });
}

/// Why nobody expects it to fold, if that is so.
const char* excuse_of(const State& state, const Slot& slot, const Allocation& allocation) {
  if (!slot.spec || slot.spec->retiring || (!has_device(slot) && slot.last_core.empty())) {
    return "is not in use";
  }
  if (slot.intent == Intent::kPause || slot.paused_on_start ||
      (allocation.hindrance && allocation.hindrance->state == SlotState::kPaused)) {
    return "is paused";
  }
  return state.policy.labs.empty()   ? "has no lab"
         : !state.policy.alert_after ? "is no longer watched"
                                     : nullptr;
}

void tend_quarantine(Turn& turn, const Slot& slot, bool folding) {
  const State& state = turn.state;
  const AlertKey key{AlertKind::kQuarantined, slot.id};
  // With several labs, a first failure may lie with one lab's core.
  if (slot.spec && slot.quarantined && slot.fault.failures >= (state.policy.labs.size() > 1 ? 2 : 1)) {
    start_alert(turn, key,
                {fmt::format("slot {} ({}) is quarantined: {}", slot.id, slot.spec->description,
                             slot.fault.reason.text),
                 slot.fault.reason.remedy});
  } else if (!state.alerts.contains(key)) {
    return;
  } else if (!slot.spec) {
    end_alert(turn, key, fmt::format("slot {} is not in use", slot.id));
  } else if (!slot.quarantined &&
             (folding || state.passed_tests.contains(test_key(slot.last_core, slot.spec->fingerprint)))) {
    end_alert(turn, key, fmt::format("slot {} has passed its self-test", slot.id));
  }
}

Reason why_not_folding(const Turn& turn, const Slot& slot) {
  const std::vector<SlotStatus> slots = describe(turn.state, turn.now).slots;
  const Reason reason = std::ranges::find(slots, slot.id, &SlotStatus::id)
                            ->reason.value_or(Reason{"its core makes no steps", "See the log"});
  return {fmt::format("slot {} ({}) has not folded for {}: {}", slot.id, slot.spec->description,
                      format_duration(turn.now.mono - *slot.idle_since), reason.text),
          reason.remedy};
}

}  // namespace

void tend_slot_alerts(Turn& turn, Slot& slot, const Allocation& allocation) {
  const State& state = turn.state;
  if (!is_tending_alerts(state)) {
    return;
  }
  const bool folding = is_making_steps(state, slot);
  tend_quarantine(turn, slot, folding);
  const AlertKey key{AlertKind::kNotFolding, slot.id};
  if (const char* fine = folding ? "is folding again" : excuse_of(state, slot, allocation)) {
    slot.idle_since.reset();
    if (state.alerts.contains(key)) {
      end_alert(turn, key, fmt::format("slot {} {}", slot.id, fine));
    }
    return;
  }
  if (state.alerts.contains(key) || state.alerts.contains({AlertKind::kQuarantined, slot.id})) {
    slot.idle_since.reset();
    return;
  }
  slot.idle_since = slot.idle_since.value_or(turn.now.mono);
  const MonoTime limit = *slot.idle_since + *state.policy.alert_after;
  turn.wake_by(limit);
  if (turn.now.mono >= limit) {
    start_alert(turn, key, why_not_folding(turn, slot));
  }
}

void tend_lab_alerts(Turn& turn) {
  const State& state = turn.state;
  if (!is_tending_alerts(state)) {
    return;
  }
  for (auto next = state.alerts.begin(); next != state.alerts.end();) {
    if (const AlertKey key = (next++)->first; !key.slot && find_lab(state, key.lab) == nullptr) {
      end_alert(turn, key, "the lab that asked for a newer Pleat has been left");
    }
  }
  for (const LabSpec& lab : state.policy.labs) {
    const auto news = state.news.find(lab.id);
    if (news == state.news.end()) {
      continue;
    }
    const AlertKey key{AlertKind::kNewerClient, std::nullopt, lab.id};
    if (const std::string& wanted = news->second.client_version;
        !wanted.empty() && compare_versions(wanted, version()) > 0) {
      start_alert(turn, key,
                  {fmt::format("{} announces Pleat {}, and this is {}", lab.name, wanted, version()),
                   "Upgrade Pleat; folding goes on meanwhile"});
    } else if (state.alerts.contains(key)) {
      end_alert(turn, key, fmt::format("{} announces no Pleat newer than this one, {}", lab.name, version()));
    }
  }
}

void on_event(Turn& turn, const NewsHeard& event) {
  turn.state.news[event.lab] = event.news;
}

}  // namespace pleat::engine
