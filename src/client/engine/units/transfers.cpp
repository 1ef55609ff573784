// A unit's dealings with the servers.
//
// Until its download starts a unit is only an offer, so any trouble just drops it and the slot asks again.
// From then on it is ours: trouble means waiting, and only a server's word ends it.
#include "pleat/base/log_line.h"
#include "pleat/client/engine/names.h"

#include "batch.h"
#include "gpu_sharing/concurrency.h"
#include "labs/accounts.h"
#include "labs/choice.h"
#include "scheduling/deadlines.h"
#include "scheduling/scheduler.h"
#include "turn.h"

namespace pleat::engine {
namespace {

constexpr Duration kFetchCap = 5min;
constexpr Duration kTransferCap = 10min;
constexpr Duration kExpiryCheckInterval = 1h;
/// How often to fetch a unit that fails its checks: the first bad copy may be the network's doing. One that
/// has progress passed them before, and is fetched for as long as it takes.
constexpr int kMaxInvalidDownloads = 3;
/// A dump carries no work, and the server reissues the unit after its timeout anyway.
constexpr int kMaxDumpAttempts = 6;

void refuse(Turn& turn, Slot& slot, const LabId& lab, const Failure& failure, const std::string& label) {
  LabAccount& account = open_account(slot, lab);
  account.refused = failure.fault == Fault::kNoWork;
  if (!(account.refused && std::exchange(account.ask_again, false))) {
    turn.back_off(account.fetch, failure, kFetchCap, label + lab_prefix(turn.state, lab));
  }
}

/// Returns whether the slot was still waiting for it.
bool take_answer(Slot& slot, const LabId& lab) {
  open_account(slot, lab).asked_at.reset();
  const bool awaited = slot.awaited == lab;
  if (awaited) {
    slot.awaited.reset();
  }
  return awaited;
}

/// Returns whether there were any.
bool forget_declined_projects(Slot& slot, const LabId& lab) {
  return std::erase_if(slot.declined_projects, [&](const ProjectId& project) { return project.lab == lab; }) >
         0;
}

void withdraw(Turn& turn, Unit& unit, const Failure& failure) {
  refuse(turn, turn.state.slots.at(unit.slot), unit.terms.lab, failure, label(unit));
  turn.close(unit, Outcome::kWithdrawn);
}

void on_download_failure(Turn& turn, Unit& unit, const Failure& failure) {
  if (failure.fault == Fault::kNoWork) {
    withdraw(turn, unit, failure);
  } else if (failure.fault == Fault::kInvalid && unit.untouched && ++unit.errors >= kMaxInvalidDownloads) {
    unit.failure = failure.reason.text;
    refuse(turn, turn.state.slots.at(unit.slot), unit.terms.lab, failure, label(unit));
    turn.deliver(unit, Delivery::kDumped);
  } else {
    turn.back_off(unit.backoff, failure, kTransferCap, label(unit));
  }
}

void on_send_failure(Turn& turn, Unit& unit, const Failure& failure) {
  if (failure.fault == Fault::kResultDamaged) {
    // The checkpoints are still there, so the core can write the result again.
    turn.warn(label(unit) + to_string(failure.reason));
    unit.stage = unit.delivery() == Delivery::kHandedBack
                     ? Ready{unit.departure().value_or(Departure::kHandBack)}
                     : Ready{};
    turn.save(unit);
  } else if (unit.delivery() == Delivery::kDumped && unit.backoff.failures + 1 >= kMaxDumpAttempts) {
    turn.close(unit, Outcome::kDumped);
  } else {
    turn.back_off(unit.backoff, failure, kTransferCap, label(unit));
  }
}

void log_science(Turn& turn, const Unit& unit) {
  const UnitTerms& terms = unit.terms;
  const LabSpec* lab = find_lab(turn.state, terms.lab);
  if (lab == nullptr || lab->url.empty()) {
    return;
  }
  // The lab's words follow a label, where they must not pass for the daemon's own.
  const auto defused = [](const std::string& text) { return log::defuse(":" + text).substr(1); };
  const int project = terms.coordinates.project;
  turn.info(fmt::format("{}For {}, project {}{}{}{}", label(unit), lab->name, project,
                        terms.title.empty() ? "" : ", ", defused(terms.title),
                        terms.extended ? ", at " + project_link(*lab, project) : ""));
  if (!terms.description.empty()) {
    turn.info(label(unit) + "About it, the lab says " + defused(terms.description));
  }
}

Unit& finish_job(Turn& turn, const UnitId& id) {
  Unit& unit = turn.state.units.at(id);
  unit.job = {};
  return unit;
}

}  // namespace

void give_back_units_fetched_ahead(Turn& turn, const Slot& slot) {
  const Unit* current = allocate(turn.state, slot, turn.now).unit;
  for (const UnitId& id : slot.units) {
    Unit& unit = turn.state.units.at(id);
    if (current != nullptr && &unit != current && unit.phase() == Phase::kReady && unit.untouched &&
        !unit.delivery() && checkpoint_can_travel(unit)) {
      unit.depart(Departure::kNotNeeded);
      unit.failure = "fetched ahead, and not needed after all";
      turn.save(unit);
    }
  }
}

void on_event(Turn& turn, const WorkOffered& event) {
  Slot& slot = turn.state.slots.at(event.slot);
  const bool is_late = !take_answer(slot, event.terms.lab);
  const bool is_needless = is_late && slot.spec && is_at_max_units(turn.state, slot);
  LabAccount& account = open_account(slot, event.terms.lab);
  slot.last_core = account.last_core = event.terms.core.sha256;
  turn.save(slot);
  turn.save(account);
  if (!turn.adopt({.terms = event.terms,
                   .queue_id = free_queue_id(turn.state),
                   .slot = slot.id,
                   .untouched = true})) {
    return;
  }
  Unit& unit = turn.state.units.at(event.terms.id);
  if (is_needless) {
    turn.close(unit, Outcome::kWithdrawn);
    return;
  }
  if (slot.sharing.asking_beside && !unit.terms.shareable) {
    const int project = unit.terms.coordinates.project;
    slot.sharing.unshared_projects.insert(unit.terms.project());
    withdraw(turn, unit,
             {Fault::kNoWork,
              {fmt::format("project {} does not share a GPU, so its unit is not taken", project)}});
    return;
  }
  if (const std::optional<Reason> reason = why_too_long(turn.state, slot, unit.terms, turn.now)) {
    slot.declined_projects.insert(unit.terms.project());
    withdraw(turn, unit, {Fault::kNoWork, *reason});
    return;
  }
  forget_declined_projects(slot, unit.terms.lab);
  turn.save(unit);
  turn.info(label(unit) + "Assigned to work server " + event.terms.server);
}

void on_event(Turn& turn, const RequestFailed& event) {
  Slot& slot = turn.state.slots.at(event.slot);
  take_answer(slot, event.lab);
  const Backoff& fetch = account_of(slot, event.lab).fetch;
  Failure failure = event.failure;
  note_failure(turn.state.batch, failure.fault);
  if (forget_declined_projects(slot, event.lab) && failure.fault == Fault::kNoWork && fetch.failures > 0) {
    // The server has nothing else, and the decline says more than its refusal does.
    failure.reason = fetch.reason;
  }
  refuse(turn, slot, event.lab, failure, label(slot.id));
}

void on_event(Turn& turn, const CoreInstalled& event) {
  Unit& unit = finish_job(turn, event.unit);
  unit.core = event.core;
  unit.backoff = {};
}

void on_event(Turn& turn, const Downloaded& event) {
  const MonoTime started = std::get<Transfer>(turn.state.units.at(event.terms.id).job).started;
  Unit& unit = finish_job(turn, event.terms.id);
  unit.terms = event.terms;
  unit.enter(Phase::kReady);
  unit.errors = 0;
  unit.backoff = {};
  turn.save(unit);
  turn.info(label(unit) + "Received Unit: " + summary(unit));
  log_science(turn, unit);
  Slot& slot = turn.state.slots.at(unit.slot);
  LabAccount& account = open_account(slot, unit.terms.lab);
  account.fetch = {};
  account.refused = false;
  lift_old_limits(slot, turn.now.mono);
  slot.download_time = turn.now.mono - started;
  if (slot.intent == Intent::kFinish) {
    give_back_units_fetched_ahead(turn, slot);
  }
}

void on_event(Turn& turn, const Sent& event) {
  Unit& unit = finish_job(turn, event.unit);
  if (event.outcome == Outcome::kRejected || event.outcome == Outcome::kExpired) {
    unit.failure = event.reason;
    turn.warn(fmt::format("{}Server responded WORK_QUIT (404): {}: {}. If this repeats, tell the lab",
                          label(unit), kOutcomeNames.of(event.outcome), event.reason));
  } else if (event.outcome != Outcome::kWithdrawn) {
    turn.info(label(unit) + "Server responded WORK_ACK (400)");
  }
  if (event.outcome == Outcome::kChecked) {
    // Its one step moved nothing.
    unit.ns_per_day = 0;
  }
  if (event.credit > 0) {
    turn.info(fmt::format("{}Final credit estimate, {:.2f} points", label(unit), event.credit));
  }
  turn.close(unit, event.outcome, event.credit);
}

void on_event(Turn& turn, const JobFailed& event) {
  Unit& unit = finish_job(turn, event.unit);
  note_failure(turn.state.batch, event.failure.fault);
  switch (unit.phase()) {
    case Phase::kOffered:
      withdraw(turn, unit, event.failure);
      break;
    case Phase::kDownloading:
      on_download_failure(turn, unit, event.failure);
      break;
    case Phase::kReady:
      turn.back_off(unit.backoff, event.failure, kTransferCap, label(unit));
      break;
    case Phase::kSending:
      on_send_failure(turn, unit, event.failure);
      break;
  }
}

void on_event(Turn& turn, const Transferred& event) {
  auto& transfer = std::get<Transfer>(turn.state.units.at(event.unit).job);
  if (std::exchange(transfer.bytes_done, event.done) != event.done) {
    transfer.advanced = turn.now.mono;
  }
  transfer.bytes_total = event.total;
}

void on_event(Turn& turn, const ExpiryChecked& event) {
  if (const auto found = turn.state.units.find(event.unit); found != turn.state.units.end()) {
    found->second.checking_expiry = false;
    found->second.expired = event.expired;
    found->second.next_expiry_check = turn.now.mono + kExpiryCheckInterval;
  }
}

}  // namespace pleat::engine
