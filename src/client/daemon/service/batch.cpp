// Decisions are taken in look(), from a timer, because the engine may not be entered from one of its own
// steps.
#include "batch.h"

#include <algorithm>

#include "pleat/client/config/length.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/engine/names.h"

namespace pleat::daemon {
namespace {

using engine::Fault;
using engine::SlotState;

/// A scheduler signals every process of the job, which can interrupt the core that packs the checkpoint.
constexpr int kMaxHandBackTries = 3;

bool is_broken(const engine::SlotStatus& slot) {
  return slot.state == SlotState::kDisabled || slot.state == SlotState::kFailed;
}

/// Whether something is under way for the unit that may yet lead to folding, or to a result being taken.
bool is_hopeful(const engine::UnitStatus& unit, const engine::Status& status) {
  const auto slot = std::ranges::find(status.slots, unit.record.slot, &engine::SlotStatus::id);
  const bool stranded = !unit.record.delivery && (slot == status.slots.end() || is_broken(*slot));
  return !stranded && !unit.retry_in;
}

Ending ending_for(Fault fault) {
  return fault == Fault::kNoWork                                ? Ending::kNoWork
         : fault == Fault::kNetwork || fault == Fault::kInvalid ? Ending::kNoServer
                                                                : Ending::kCannotFold;
}

std::string first_reason(const engine::Status& status, Ending ending) {
  for (const engine::SlotStatus& slot : status.slots) {
    if (slot.reason && (ending == Ending::kCannotFold || slot.state == SlotState::kReady)) {
      return engine::to_string(*slot.reason);
    }
  }
  return "no slot has anything to fold";
}

}  // namespace

Batch::Batch(const Services& services, control::Backend& backend)
    : services_(services), backend_(backend), timer_(services.loop, [this] { look(); }) {
  read_rules();
}

void Batch::read_rules() {
  const std::shared_ptr<const config::Settings> settings = services_.settings();
  const config::Lookup option(settings->values);
  const auto length = [&](std::string_view name) {
    const std::string text = option.text(name);
    return text.empty() ? std::nullopt : std::optional(config::parse_length(text));
  };
  rules_ = {.max_run_time = length("max-run-time"),
            .no_work_wait = option.flag("exit-when-no-work") ? length("no-work-wait") : std::nullopt,
            .hand_back = option.flag("hand-back-on-exit"),
            .hand_back_timeout = length("hand-back-timeout").value_or(Duration{})};
  if (rules_.max_run_time || rules_.no_work_wait) {
    look_again_by(mono_now());
  }
}

void Batch::on_configured() {
  if (stage_ == Stage::kWorking) {
    read_rules();
  }
}

void Batch::on_step(const engine::Event& event, const engine::Effects& effects) {
  if (const auto* request = std::get_if<engine::RequestFailed>(&event)) {
    failure_ = request->failure;
  } else if (const auto* job = std::get_if<engine::JobFailed>(&event)) {
    failure_ = job->failure;
  } else if (std::holds_alternative<engine::CoreProgressed>(event) && !rules_.no_work_wait) {
    // In case exit-when-no-work is set later.
    last_folding_ = mono_now();
  }
  if (std::ranges::any_of(effects.actions, [](const engine::Action& action) {
        return std::holds_alternative<engine::RequestWork>(action);
      })) {
    failure_.reset();
  }
  if (rules_.no_work_wait || stage_ == Stage::kHandingBack) {
    look_again_by(mono_now());
  }
}

bool Batch::delays_shutdown() {
  if (stage_ == Stage::kWorking) {
    stage_ = rules_.hand_back ? Stage::kHandingBack : Stage::kEnded;
    hand_back_deadline_ = mono_now() + rules_.hand_back_timeout;
    look_again_by(mono_now());
  }
  return stage_ == Stage::kHandingBack;
}

void Batch::look_again_by(MonoTime time) {
  if (!next_look_ || time < *next_look_) {
    next_look_ = time;
    timer_.set(time);
  }
}

void Batch::look() {
  next_look_.reset();
  if (stage_ == Stage::kHandingBack) {
    take_no_more_work();
    hand_back(backend_.status());
  }
  if (stage_ != Stage::kWorking) {
    return;
  }
  if (rules_.max_run_time) {
    if (mono_now() >= started_ + *rules_.max_run_time) {
      end(Ending::kOutOfTime,
          fmt::format("max-run-time of {} has passed", format_duration(*rules_.max_run_time)));
      return;
    }
    look_again_by(started_ + *rules_.max_run_time);
  }
  if (rules_.no_work_wait) {
    const engine::Status status = backend_.status();
    if (const std::optional<Ending> ending = lack_of_work(status)) {
      end(*ending, fmt::format("nothing has folded for {}: {}", format_duration(mono_now() - last_folding_),
                               first_reason(status, *ending)));
    }
  }
}

/// A pause is not a lack of work, and an answer that is on its way is waited for.
std::optional<Ending> Batch::lack_of_work(const engine::Status& status) {
  const auto any_slot_is = [&](SlotState state) {
    return std::ranges::count(status.slots, state, &engine::SlotStatus::state) > 0;
  };
  const bool all_broken = std::ranges::all_of(status.slots, is_broken);
  const bool content =
      std::ranges::any_of(status.units, &engine::UnitStatus::running) ||
      (any_slot_is(SlotState::kPaused) && !any_slot_is(SlotState::kReady) && status.units.empty());
  if (std::exchange(content_, content) || content) {
    last_folding_ = mono_now();
  }
  if (content) {
    return std::nullopt;
  }
  if (mono_now() < last_folding_ + *rules_.no_work_wait) {
    look_again_by(last_folding_ + *rules_.no_work_wait);
    return std::nullopt;
  }
  if (status.reason || std::ranges::any_of(status.units, [&](const engine::UnitStatus& unit) {
        return is_hopeful(unit, status);
      })) {
    return std::nullopt;
  }
  if (all_broken) {
    return Ending::kCannotFold;
  }
  if (engine::to_policy(*services_.settings()).cannot_fetch) {
    return Ending::kNoServer;
  }
  return failure_ ? std::optional(ending_for(failure_->fault)) : std::nullopt;
}

void Batch::end(Ending ending, const std::string& why) {
  log::info("Stopping, since {}", why);
  services_.exit_code = static_cast<int>(ending);
  backend_.submit(engine::Shutdown{});
}

/// "Finish" is forgotten at the next start, but would replace a person's pause, which is not.
void Batch::take_no_more_work() {
  const engine::Status status = backend_.status();
  for (const engine::SlotStatus& slot : status.slots) {
    const bool may_be_paused = slot.state == SlotState::kPaused || slot.state == SlotState::kStopping ||
                               slot.state == SlotState::kDisabled;
    if (may_be_paused || !closed_slots_.insert(slot.id).second) {
      continue;
    }
    if (std::ranges::any_of(status.units, [&](const engine::UnitStatus& unit) {
          return unit.record.slot == slot.id && unit.retry_in;
        })) {
      // This ends the wait of an upload that failed earlier, which has no later chance.
      backend_.submit(engine::SetIntent{slot.id, engine::Intent::kFold});
    }
    backend_.submit(engine::SetIntent{slot.id, engine::Intent::kFinish});
  }
}

/// A server without Pleat's extensions could only be told that the unit is dumped, so its units stay.
void Batch::hand_back(const engine::Status& status) {
  bool leaving = false;
  for (const engine::UnitStatus& unit : status.units) {
    const engine::UnitTerms& terms = unit.record.terms;
    if (unit.record.delivery) {
      leaving = true;
    } else if ((terms.extended || unit.record.phase == engine::Phase::kOffered) &&
               hand_back_tries_[terms.id]++ < kMaxHandBackTries) {
      log::info("Handing unit {:02} back before stopping", unit.record.queue_id);
      backend_.submit(engine::GiveUp{terms.id, engine::Delivery::kHandedBack});
      leaving = true;
    }
  }
  if (leaving && mono_now() < hand_back_deadline_) {
    look_again_by(hand_back_deadline_);
    return;
  }
  if (const std::size_t kept = backend_.status().units.size(); kept > 0) {
    log::warning(
        "{} unit{} not be handed back, since {}. Start pleatd again in {} to go on from there", kept,
        kept == 1 ? " could" : "s could",
        leaving ? "hand-back-timeout has passed" : "the server or core cannot take a checkpoint back",
        services_.data.root.string());
    services_.exit_code = static_cast<int>(Ending::kUnitsKept);
  }
  stage_ = Stage::kEnded;
  backend_.submit(engine::Shutdown{});
}

}  // namespace pleat::daemon
