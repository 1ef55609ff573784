// The rules: the first sound result finishes a unit, whoever sends it and even after the deadline. A dump or
// a hand-back puts the unit back without blame, but a host that brings no work again and again is slowed. A
// failed or unsound result, once an attempt, is one host's word against the unit, which is given up when
// enough different hosts agree. It also counts against the host, unless that has failed the same unit before,
// or until others agree. A result from a platform that the project does not allow counts only against the
// host.
//
// A unit that fails before its first checkpoint casts doubt on the result that it began from, so its host
// gets no strike. That result is invalidated if the host has just been finishing units, or if a second host
// agrees. The doubt never goes further back, and spares a result that runs have begun from, or a broken core
// would undo whole trajectories.
#include "settlement.h"

#include <algorithm>

#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/manifest.h"

#include "dispatch/attempts.h"
#include "dispatch/matching.h"
#include "trust/host_record.h"
#include "trust/spot_check.h"

namespace pleat::server {
namespace {

using protocol::Receipt;
using protocol::ResultStatus;
using protocol::Verdict;

/// Begins the reason of a failure that casts doubt on the unit's first state.
constexpr const char* kAtOnce = "at once, so the generation before is in doubt: ";

/// One verdict's changes, made inside a transaction.
class Settlement {
 public:
  Settlement(Database& database, Holding holding, const Submission& submission, const Finding& finding)
      : database_(database),
        offer_(submission.attempt.offer),
        finding_(finding),
        attempt_(std::move(holding.attempt)),
        unit_(std::move(holding.unit)),
        receipt_(submission.receipt(Verdict::kAccepted, "")) {}

  Settled apply() {
    const ResultStatus status = offer_.status;
    if (unit_.state == UnitState::kDone) {
      receipt_.verdict = Verdict::kDuplicate;
      receipt_.reason = "the unit has already been finished";
      unused_keys_.push_back(finding_.key);
    } else if (!finding_.sound) {
      receipt_.verdict = Verdict::kRejected;
      receipt_.reason = printable(finding_.reason);
      if (status == ResultStatus::kReturned) {
        // A bad checkpoint says nothing about the unit.
        note_dump();
        release();
      } else {
        finding_.hosts_fault ? blame_host("rejected: " + finding_.reason)
                             : blame("rejected: " + finding_.reason);
      }
    } else if (finding_.finished) {
      finish();
    } else if (status == ResultStatus::kFailed) {
      blame(finding_.reason);
    } else {
      take_back();
    }
    database_.units.update(unit_);
    return {receipt_, unused_keys_, refuted_};
  }

 private:
  void finish() {
    unit_.state = UnitState::kDone;
    unit_.result_key = finding_.key;
    set_resume("", 0);
    // A clock that was ahead has left the time of issue after the expiry.
    const auto deadline = std::chrono::round<std::chrono::seconds>(
        std::max(attempt_.expires, attempt_.issued) - attempt_.issued);
    receipt_.credit = protocol::estimate_credit(
        {.deadline = deadline, .timeout = offer_.timeout, .credit = offer_.credit, .max_bonus = kMaxBonus},
        receipt_.time - offer_.assigned);
    if (unit_.gen + 1 < database_.runs.clone(unit_.project, unit_.run, unit_.clone).steering.gens) {
      database_.units.add({.project = unit_.project,
                           .run = unit_.run,
                           .clone = unit_.clone,
                           .gen = unit_.gen + 1,
                           .start_key = finding_.key,
                           .priority = unit_.priority,
                           .stopped = unit_.stopped});
    }
    unit_.made = provenance();
    if (!attempt_.recipe.resume_key.empty()) {
      note_leg();
    }
    if (attempt_.recipe.has(coreapi::kEnergiesFeature)) {
      consider_spot_check(database_, unit_);
    }
    database_.hosts.end_streak(attempt_.client_id);
    database_.credits.add({attempt_.client_id, attempt_.device, unit_.project, attempt_.user, attempt_.team,
                           1, receipt_.credit, finding_.speed * 100 / attempt_.usage_percent, receipt_.time});
  }

  void note_leg() {
    database_.units.add_leg(
        {finding_.key, attempt_.recipe.resume_key, finding_.summary.step, provenance(), unit_.id});
  }

  Provenance provenance() const {
    constexpr std::size_t kLongest = 100;
    const unitfile::ResultSummary& summary = finding_.summary;
    return {receipt_.time,
            attempt_.user,
            attempt_.team,
            receipt_.credit,
            printable(summary.core_version, kLongest),
            printable(summary.platform, kLongest),
            printable(summary.device, kLongest),
            printable(summary.precision, kLongest),
            finding_.speed > 0 ? summary.ns_per_day : 0,
            attempt_.client_id,
            attempt_.device};
  }

  bool casts_doubt_on_start() const {
    const unitfile::ResultSummary& summary = finding_.summary;
    return offer_.status == ResultStatus::kFailed && summary.step == 0 && summary.total_steps > 0 &&
           unit_.gen > 0 && attempt_.recipe.resume_key.empty() && doubt_may_go_back();
  }

  /// Not from a generation that is itself being made again, nor to one that has been too often.
  bool doubt_may_go_back() const {
    const std::vector<Invalidation> earlier =
        database_.invalidations.of(unit_.project, unit_.run, unit_.clone);
    return std::ranges::count(earlier, unit_.gen, &Invalidation::gen) == 0 &&
           std::ranges::count(earlier, unit_.gen - 1, &Invalidation::gen) < max_failures();
  }

  int max_failures() const { return database_.catalog.project(unit_.project).value().max_failures; }

  void doubt_start(const Host& host, const std::string& reason) {
    if (!database_.runs.children_of(unit_.start_key).empty()) {
      log::warning("The result before {} is suspect, but stays since runs have begun from it: {}",
                   describe(unit_), printable(reason));
      return;
    }
    const bool seconded =
        std::ranges::any_of(database_.hosts.failures_of_unit(unit_.id), [&](const Failure& other) {
          return other.client_id != host.client_id && other.reason.starts_with(kAtOnce);
        });
    const bool credible =
        host.streak + host.dump_streak == 0 && !database_.credits.of(host.client_id, attempt_.device).empty();
    if (seconded || credible) {
      refuted_ = {unit_.start_key, unit_.project,
                  unit_.run,       unit_.clone,
                  unit_.gen - 1,   "the next generation failed at once from its last state: " + reason,
                  seconded};
    }
  }

  void blame(const std::string& reason) {
    if (attempt_.closed) {
      unused_keys_.push_back(finding_.key);
      return;
    }
    std::vector<std::string> accusers = database_.hosts.accusers(unit_.id);
    const bool first_time = std::ranges::count(accusers, attempt_.client_id) == 0;
    if (first_time) {
      accusers.push_back(attempt_.client_id);
    }
    const bool only_agrees = unit_.state == UnitState::kFailed && accusers.size() > 1;
    const bool at_once = casts_doubt_on_start();
    // Hosts that fail each other's units at the same time must lock their records in one order.
    std::ranges::sort(accusers);
    for (const std::string& client_id : accusers) {
      const Host host = database_.hosts.find(client_id, Read::kForUpdate).value_or(Host());
      if (client_id != attempt_.client_id) {
        continue;
      }
      if (at_once) {
        doubt_start(host, reason);
      }
      if (first_time && !only_agrees) {
        at_once ? note_dump() : add_strike(database_.hosts, client_id, receipt_.time);
      }
    }
    database_.hosts.add_failure({unit_.project, unit_.run, unit_.clone, unit_.gen, receipt_.time,
                                 (at_once ? kAtOnce : "") + printable(reason), finding_.key, unit_.id,
                                 attempt_.client_id, attempt_.user});
    if (attempt_.recipe.resume_key == unit_.resume_key) {
      // Another client's checkpoint may be what failed.
      set_resume("", 0);
    }
    release();
    ++unit_.failures;
    if (std::ssize(accusers) >= max_failures() && unit_.state == UnitState::kWaiting) {
      unit_.state = UnitState::kFailed;
      acquit(accusers);
    }
  }

  /// The failure is listed, but is none of the unit's.
  void blame_host(const std::string& reason) {
    if (attempt_.closed) {
      return;
    }
    add_strike(database_.hosts, attempt_.client_id, receipt_.time);
    database_.hosts.add_failure({unit_.project, unit_.run, unit_.clone, unit_.gen, receipt_.time,
                                 printable(reason), "", 0, attempt_.client_id, attempt_.user});
    release();
  }

  void note_dump() { add_dump(database_.hosts, attempt_, receipt_.time); }

  /// Hosts that agree are not at fault. One alone proves nothing.
  void acquit(const std::vector<std::string>& accusers) {
    if (accusers.size() < 2) {
      return;
    }
    for (const std::string& client_id : accusers) {
      if (std::optional<Host> host = database_.hosts.find(client_id); host && host->streak > 0) {
        host->rests_until -= rest_after(host->streak) - rest_after(host->streak - 1);
        --host->streak;
        database_.hosts.save(*host);
      }
    }
  }

  void take_back() {
    if (finding_.summary.step <= attempt_.recipe.resume_step) {
      note_dump();
    }
    if (finding_.summary.step > unit_.resume_step) {
      set_resume(finding_.key, finding_.summary.step);
      note_leg();
    } else {
      unused_keys_.push_back(finding_.key);
    }
    release();
  }

  /// A unit that has been reissued stays with its new client.
  void release() {
    if (unit_.holder == attempt_.id) {
      unit_.state = UnitState::kWaiting;
    }
  }

  void set_resume(const std::string& key, std::int64_t step) {
    unused_keys_.push_back(std::exchange(unit_.resume_key, key));
    unit_.resume_step = step;
  }

  Database& database_;
  const Offer& offer_;
  const Finding& finding_;
  Attempt attempt_;
  Unit unit_;
  Receipt receipt_;
  std::vector<std::string> unused_keys_;
  std::optional<Refutation> refuted_;
};

}  // namespace

Settled settle_with(Database& database, const Submission& submission,
                    const std::function<void(Holding, Settled&)>& apply) {
  const Attempt& attempt = submission.attempt;
  Settled settled;
  database.transaction([&] {
    database.catalog.hold_project(submission.unit.project);
    std::optional<Holding> holding = database.attempts.holding(attempt.id, Read::kForUpdate);
    // Another server may have judged the same upload meanwhile. Its files are these.
    if (const auto earlier = !holding || holding->attempt.closed
                                 ? database.attempts.receipt(attempt.id, submission.results())
                                 : std::nullopt) {
      settled.receipt = *earlier;
      return;
    }
    if (!holding) {
      settled.receipt = submission.receipt(Verdict::kExpired, kInvalidatedReason);
    } else if (is_banned(database.hosts, attempt.client_id)) {
      settled.receipt = submission.receipt(Verdict::kRejected, kBannedReason);
    } else {
      apply(*std::move(holding), settled);
    }
    database.attempts.close(attempt.id);
    database.attempts.add_receipt(attempt.offer.status, settled.receipt);
  });
  return settled;
}

Settled settle(Database& database, const Submission& submission, const Finding& finding) {
  return settle_with(database, submission, [&](Holding holding, Settled& settled) {
    settled = Settlement(database, std::move(holding), submission, finding).apply();
  });
}

}  // namespace pleat::server
