#include "pleat/client/engine/status.h"

#include <algorithm>

#include "pleat/contracts/protocol/messages.h"

#include "labs/choice.h"
#include "rules/rule_verdict.h"
#include "scheduling/scheduler.h"
#include "turn.h"

namespace pleat::engine {
namespace {

std::string activity_of(const Unit& unit, const CoreRun* run) {
  if (run != nullptr) {
    return run->stopped_at                         ? "stopping"
           : run->task == coreapi::Task::kSelfTest ? "testing the device"
           : run->task == coreapi::Task::kHandBack ? "packing its checkpoint"
                                                   : std::string(coreapi::phase_name(run->progress.phase));
  }
  if (unit.phase() == Phase::kSending) {
    return unit.is_transferring() ? "uploading" : "waiting to upload";
  }
  if (unit.phase() == Phase::kDownloading) {
    return unit.is_transferring() ? "downloading" : "waiting to download";
  }
  return unit.is_transferring() ? "fetching the core" : "waiting";
}

void estimate_points(UnitStatus& status, const CoreRun& run, Now now) {
  const std::optional<std::chrono::duration<double>> step = run.step_time();
  if (!step || !status.time_left) {
    return;
  }
  using std::chrono::duration_cast;
  const UnitTerms& terms = status.record.terms;
  const auto whole = std::clamp<std::chrono::duration<double>>(*step * run.progress.total_steps, 1ms,
                                                               std::chrono::years(100));
  const protocol::Assignment assignment{
      .deadline = duration_cast<std::chrono::seconds>(terms.deadline - terms.assigned),
      .timeout = duration_cast<std::chrono::seconds>(terms.timeout - terms.assigned),
      .credit = static_cast<std::int64_t>(terms.base_credit),
      .max_bonus = terms.max_bonus};
  status.frame_time = duration_cast<Duration>(whole / 100);
  status.credit_estimate = static_cast<double>(
      protocol::estimate_credit(assignment, now.wall - terms.assigned + *status.time_left));
  status.points_per_day = status.credit_estimate * (24h / whole);
}

UnitStatus describe(const State& state, const Unit& unit, Now now) {
  const CoreRun* run = run_of(state, unit);
  UnitStatus status{.record = unit,
                    .activity = activity_of(unit, run),
                    .step = unit.reported_step.value_or(unit.checkpoint_step),
                    .credit_estimate = unit.terms.base_credit,
                    .attempts = unit.backoff.failures};
  if (unit.core) {
    status.native_core = unit.core->native;
  }
  if (run != nullptr && run->task == coreapi::Task::kFold) {
    status.running = !run->held;
    status.step = run->progress.total_steps > 0 ? run->progress.step : status.step;
    status.time_left = run->time_left();
    status.progress_age = now.mono - run->advanced_at;
    estimate_points(status, *run, now);
  }
  if (!status.frame_time && (unit.step_time || unit.best_steps_per_s > 0)) {
    using Seconds = std::chrono::duration<double>;
    const Seconds step = unit.step_time ? *unit.step_time : Seconds(1 / unit.best_steps_per_s);
    status.frame_time = std::chrono::duration_cast<Duration>(
        std::min<Seconds>(step * unit.total_steps / 100, std::chrono::years(1)));
  }
  if (const auto* transfer = std::get_if<Transfer>(&unit.job)) {
    status.bytes_done = transfer->bytes_done;
    status.bytes_total = transfer->bytes_total;
  }
  if (unit.backoff.failures > 0 && run == nullptr) {
    status.trouble = unit.backoff.reason;
  }
  if (unit.backoff.waiting(now)) {
    status.retry_in = unit.backoff.until - now.mono;
  }
  return status;
}

bool is_packing(const State& state, const Slot& slot) {
  return std::ranges::any_of(runs_on(state, slot), [](const CoreRun* run) {
    return run->task == coreapi::Task::kFold && !run->stopped_at;
  });
}

SlotStatus describe(const State& state, const Slot& slot, Now now) {
  SlotStatus status{.id = slot.id, .device = slot.device, .description = slot.device, .opened = slot.opened};
  if (slot.spec) {
    status.type = slot.spec->type;
    status.description = slot.spec->description;
    describe_rules(state, slot, now, status);
  } else if (slot.device != "cpu") {
    status.type = SlotType::kGpu;
  }
  const Allocation allocation = allocate(state, slot, now);
  const std::optional<UnitStatus> unit =
      allocation.unit != nullptr ? std::optional(describe(state, *allocation.unit, now)) : std::nullopt;
  status.intent = slot.paused_on_start ? Intent::kPause : slot.intent;
  status.stalled = state.alerts.contains({AlertKind::kNotFolding, slot.id}) &&
                   !std::ranges::all_of(state.policy.labs,
                                        [&](const LabSpec& lab) { return account_of(slot, lab.id).refused; });
  status.concurrency = allocation.concurrency.units;
  if (std::optional<Reason> note = why_fewer_units(slot)) {
    status.notes.push_back(*std::move(note));
  }
  if (const std::optional<Hindrance>& hindrance = allocation.hindrance) {
    if (unit && unit->native_core == false && unit->step > 0) {
      status.notes.push_back(
          {"the unit's core is not Pleat's, and may have saved less than the progress shows"});
    }
    const CoreRun* run = unit ? run_of(state, *allocation.unit) : nullptr;
    status.state = run != nullptr && !run->unkillable ? SlotState::kStopping : hindrance->state;
    status.reason = hindrance->reason;
    if (hindrance->until) {
      status.retry_in = *hindrance->until - now.mono;
    }
  } else if (unit ? unit->running : is_packing(state, slot)) {
    status.state = slot.intent == Intent::kFinish ? SlotState::kFinishing : SlotState::kRunning;
  } else if (slot.quarantined) {
    // A retest is no reason to hide what was wrong.
    status.state = SlotState::kFailed;
    status.reason = slot.fault.reason;
  } else if (unit) {
    status.reason = unit->trouble.value_or(Reason{unit->activity});
    status.retry_in = unit->retry_in;
  } else {
    status.reason = last_refusals(state, slot).value_or(Reason{"asking for work"});
  }
  return status;
}

/// A failure says more than a lack of work, and a transfer that fails says most.
LabStatus describe(const State& state, const LabSpec& lab, const std::vector<UnitStatus>& units, Now now) {
  LabStatus status{.spec = lab, .trouble = lab.cannot_fetch};
  if (const auto news = state.news.find(lab.id); news != state.news.end()) {
    status.news = news->second;
  }
  bool failed = false;
  for (const auto& [id, slot] : state.slots) {
    const LabAccount& account = account_of(slot, lab.id);
    if (slot.spec && !account.fetch.reason.text.empty() &&
        !std::exchange(failed, failed || !account.refused)) {
      status.trouble = account.fetch.reason;
      status.retry_in =
          account.fetch.waiting(now) ? std::optional(account.fetch.until - now.mono) : std::nullopt;
    }
  }
  for (const UnitStatus& unit : units) {
    if (unit.record.terms.lab != lab.id) {
      continue;
    }
    ++status.units;
    status.folding = status.folding || unit.running;
    if (unit.trouble && unit.record.phase() != Phase::kReady) {
      status.trouble = unit.trouble;
      status.retry_in = unit.retry_in;
    }
  }
  return status;
}

}  // namespace

const LabStatus* Status::lab(const LabId& id) const {
  const auto found = std::ranges::find(labs, id, [](const LabStatus& lab) { return lab.spec.id; });
  return found != labs.end() ? &*found : nullptr;
}

Status describe(const State& state, Now now) {
  Status status;
  std::set<SlotId> holding;
  for (const auto& [id, unit] : state.units) {
    status.units.push_back(describe(state, unit, now));
    holding.insert(unit.slot);
  }
  std::ranges::sort(status.units, {}, [](const UnitStatus& unit) { return unit.record.queue_id; });
  for (const auto& [id, slot] : state.slots) {
    if (slot.spec && (!status.idle || slot.spec->rules.watches_presence())) {
      status.idle = is_idle_for(state, slot.spec->rules.idle_time, now);
    }
    if (state.configured && (holding.contains(id) || (slot.spec && !slot.spec->retiring))) {
      status.slots.push_back(describe(state, slot, now));
    }
  }
  for (const LabSpec& lab : state.policy.labs) {
    status.labs.push_back(describe(state, lab, status.units, now));
  }
  for (const auto& [key, alert] : state.alerts) {
    status.alerts.push_back(alert);
  }
  if (!state.configured) {
    status.reason = {"looking for devices"};
  }
  return status;
}

}  // namespace pleat::engine
