// The rules: the first sound result finishes a unit, whoever sends it and even after the deadline. A dump or
// a hand-back puts the unit back without blame. A failed or unsound result, once an attempt, is one host's
// word against the unit, which is given up when enough different hosts agree. It also counts against the
// host, unless that has failed the same unit before, or until others agree. A result from a platform that the
// project does not allow counts only against the host.
#include "settlement.h"

#include <algorithm>

#include "pleat/base/text.h"

#include "dispatch/matching.h"

namespace pleat::server {
namespace {

using protocol::Receipt;
using protocol::ResultStatus;
using protocol::Verdict;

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

  Receipt apply() {
    const ResultStatus status = offer_.status;
    // Another server may have judged the same upload meanwhile. Its files are these.
    if (const auto earlier = attempt_.closed
                                 ? database_.attempts.receipt(attempt_.id, {status, offer_.sha256})
                                 : std::nullopt) {
      return *earlier;
    }
    if (unit_.state == UnitState::kDone) {
      receipt_.verdict = Verdict::kDuplicate;
      receipt_.reason = "the unit has already been finished";
      unused_keys_.push_back(finding_.key);
    } else if (!finding_.sound) {
      receipt_.verdict = Verdict::kRejected;
      receipt_.reason = printable(finding_.reason);
      if (status == ResultStatus::kReturned) {
        // A bad checkpoint says nothing about the unit.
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
    database_.attempts.close(attempt_.id);
    database_.units.update(unit_);
    database_.attempts.add_receipt(status, receipt_);
    return receipt_;
  }

  const std::vector<std::string>& unused_keys() const { return unused_keys_; }

 private:
  void finish() {
    unit_.state = UnitState::kDone;
    unit_.result_key = finding_.key;
    set_resume("", 0);
    // A clock that was ahead has left the time of issue after the expiry.
    const auto deadline = std::chrono::round<std::chrono::seconds>(
        std::max(attempt_.expires, attempt_.issued) - attempt_.issued);
    receipt_.credit =
        protocol::estimate_credit({.deadline = deadline, .timeout = offer_.timeout, .credit = offer_.credit},
                                  receipt_.time - offer_.assigned);
    if (database_.catalog.has_gen(unit_.project, unit_.gen + 1)) {
      database_.units.add({.project = unit_.project,
                           .run = unit_.run,
                           .clone = unit_.clone,
                           .gen = unit_.gen + 1,
                           .start_key = finding_.key});
    }
    unit_.made = provenance();
    if (!attempt_.recipe.resume_key.empty()) {
      note_leg();
    }
    database_.hosts.end_streak(attempt_.client_id);
    database_.credits.add({attempt_.client_id, attempt_.device, unit_.project, attempt_.user, attempt_.team,
                           1, receipt_.credit, finding_.speed * 100 / attempt_.usage_percent, receipt_.time});
  }

  void note_leg() {
    database_.units.add_leg({finding_.key, attempt_.recipe.resume_key, finding_.summary.step, provenance()});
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
            finding_.speed > 0 ? summary.ns_per_day : 0};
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
    // Hosts that fail each other's units at the same time must lock their records in one order.
    std::ranges::sort(accusers);
    for (const std::string& client_id : accusers) {
      const Host host = database_.hosts.find(client_id, Read::kForUpdate).value_or(Host());
      if (first_time && !only_agrees && client_id == attempt_.client_id) {
        lengthen_streak(host);
      }
    }
    database_.hosts.add_failure({unit_.project, unit_.run, unit_.clone, unit_.gen, receipt_.time,
                                 printable(reason), finding_.key, unit_.id, attempt_.client_id,
                                 attempt_.user});
    if (attempt_.recipe.resume_key == unit_.resume_key) {
      // Another client's checkpoint may be what failed.
      set_resume("", 0);
    }
    release();
    ++unit_.failures;
    if (std::ssize(accusers) >= database_.catalog.project(unit_.project).value().max_failures &&
        unit_.state == UnitState::kWaiting) {
      unit_.state = UnitState::kFailed;
      acquit(accusers);
    }
  }

  /// The failure is listed, but is none of the unit's.
  void blame_host(const std::string& reason) {
    if (attempt_.closed) {
      return;
    }
    lengthen_streak(database_.hosts.find(attempt_.client_id, Read::kForUpdate).value_or(Host()));
    database_.hosts.add_failure({unit_.project, unit_.run, unit_.clone, unit_.gen, receipt_.time,
                                 printable(reason), "", 0, attempt_.client_id, attempt_.user});
    release();
  }

  void lengthen_streak(const Host& host) {
    database_.hosts.save(
        {attempt_.client_id, attempt_.user, host.streak + 1, receipt_.time + rest_after(host.streak + 1)});
  }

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
};

}  // namespace

Settled settle(Database& database, const Submission& submission, const Finding& finding) {
  Settled settled;
  database.transaction([&] {
    Settlement settlement(database,
                          database.attempts.holding(submission.attempt.id, Read::kForUpdate).value(),
                          submission, finding);
    settled.receipt = settlement.apply();
    settled.unused_keys = settlement.unused_keys();
  });
  return settled;
}

}  // namespace pleat::server
