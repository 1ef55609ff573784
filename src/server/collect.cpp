// The rules: the first sound result finishes a unit, whoever sends it and even after the timeout. A dump or a
// hand-back puts the unit back without blame. A failed or unsound result counts against it, once an attempt.
#include "pleat/server/collect.h"

#include "pleat/base/encoding.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/crypto/hash.h"
#include "pleat/server/dispatch.h"

#include "result_check.h"

namespace pleat::server {
namespace {

using protocol::Exchange;
using protocol::Receipt;
using protocol::ResultStatus;
using protocol::Verdict;

/// What came of looking at an upload.
struct Finding {
  bool sound = true;
  /// Why the unit failed, or the upload is unsound.
  std::string reason;
  /// Its files in the store, if they are of use.
  std::string key;
  std::int64_t step = 0;
  /// It holds the whole unit. So may a hand-back, if the core had made the last step.
  bool finished = false;
};

Receipt receipt_for(const Exchange& exchange, WallTime now, Verdict verdict, std::string reason) {
  return {exchange.unit_id(), exchange.results() ? exchange.results()->sha256 : "", now, verdict, 0,
          std::move(reason)};
}

/// Why nothing more is wanted from this attempt, if that is so.
std::optional<Receipt> unwanted(Site& site, const Exchange& exchange, WallTime now) {
  const std::optional<Attempt> attempt = site.database.attempt(exchange.unit_id());
  if (!attempt) {
    return receipt_for(exchange, now, Verdict::kExpired, "the server has no record of this unit");
  }
  if (site.database.unit(attempt->unit).state == UnitState::kDone) {
    return receipt_for(exchange, now, Verdict::kDuplicate, "the unit has already been finished");
  }
  if (now > attempt->expires) {
    return receipt_for(exchange, now, Verdict::kExpired,
                       "the deadline passed at " + format_iso(attempt->expires));
  }
  return std::nullopt;
}

void discard_transfers(const Site& site, const std::string& attempt_id) {
  site.store.discard(download_key(attempt_id));
  site.store.discard(upload_key(attempt_id));
}

/// The verdict, if it does not depend on the payload.
std::optional<Receipt> early_verdict(Site& site, const Exchange& exchange, WallTime now) {
  if (std::optional<Receipt> earlier =
          site.database.receipt(exchange.unit_id(), exchange.results().value())) {
    return earlier;
  }
  std::optional<Receipt> receipt = unwanted(site, exchange, now);
  if (receipt) {
    site.database.transaction([&] {
      site.database.add_receipt(exchange.results()->status, *receipt);
      if (std::optional<Attempt> attempt = site.database.attempt(exchange.unit_id())) {
        attempt->closed = true;
        site.database.save_attempt(*attempt);
      }
    });
    discard_transfers(site, exchange.unit_id());
  }
  return receipt;
}

/// Runs `check` and returns what it found wrong with the result. This machine's own faults pass through.
std::optional<std::string> fault_in(const std::function<void()>& check) {
  try {
    check();
  } catch (const SystemError& error) {
    if (error.code() != ENAMETOOLONG) {
      throw;
    }
    return "the result holds a file whose name is too long";
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

Expectation expectation_of(Site& site, const Unit& unit) {
  const Run run = site.database.run(unit.project, unit.run);
  return {{static_cast<std::uint32_t>(unit.project), static_cast<std::uint32_t>(unit.run),
           static_cast<std::uint32_t>(unit.clone), static_cast<std::uint32_t>(unit.gen)},
          run.atoms,
          unitfile::read_settings(unitfile::find_inputs(site.store.locate(run.inputs_key)))};
}

void keep_unopened(const fs::path& payload, const fs::path& folder) {
  remove_tree(folder);
  make_directories(folder);
  InputFile input(payload);
  AtomicFile copy(folder / "wuresults_01.dat");
  copy_stream(input, copy);
  copy.commit();
}

/// Checks the payload and stores its files. Nothing refers to them until settle() commits.
Finding examine(Site& site, const Exchange& exchange, const Unit& unit, const fs::path& payload) {
  const ResultStatus status = exchange.results()->status;
  const Expectation expected = expectation_of(site, unit);
  const Scratch scratch = site.store.scratch();
  const fs::path folder = scratch / "result";
  unitfile::ResultSummary summary;
  bool finished = false;
  const std::optional<std::string> fault = fault_in([&] {
    InputFile input(payload);
    summary = unitfile::unpack_result(input, folder);
    finished = status == ResultStatus::kOk ||
               (status == ResultStatus::kReturned && summary.status == unitfile::ResultStatus::kFinished);
    if (finished) {
      check_finished(summary, folder, expected);
    } else if (status == ResultStatus::kReturned) {
      check_handed_back(summary, folder, expected);
    }
  });
  if (fault && status != ResultStatus::kFailed) {
    return {false, *fault};
  }
  if (fault) {
    keep_unopened(payload, folder);
  }
  // A repeat after a crash replaces its own leftovers, and no other upload's files.
  const std::string_view kind = protocol::kResultStatusNames.of(status);
  const std::string upload = crypto::sha256(exchange.unit_id() + exchange.results()->sha256);
  const std::string key = fmt::format("results/{}/run{}/clone{}/gen{}-{}-{}", unit.project, unit.run,
                                      unit.clone, unit.gen, kind, to_hex(upload.substr(0, 8)));
  site.store.put(key, folder);
  return {true, summary.reason.empty() ? "the core gave no reason" : summary.reason, key, summary.step,
          finished};
}

/// One verdict's changes, made inside a transaction.
class Settlement {
 public:
  Settlement(Site& site, const Exchange& exchange, const Finding& finding, WallTime now)
      : database_(site.database),
        exchange_(exchange),
        finding_(finding),
        attempt_(database_.attempt(exchange.unit_id()).value()),
        unit_(database_.unit(attempt_.unit)),
        project_(site.project(unit_.project)),
        receipt_(receipt_for(exchange, now, Verdict::kAccepted, "")) {}

  Receipt apply() {
    const ResultStatus status = exchange_.results()->status;
    if (unit_.state == UnitState::kDone) {
      receipt_.verdict = Verdict::kDuplicate;
      receipt_.reason = "the unit has already been finished";
      unused_keys_.push_back(finding_.key);
    } else if (!finding_.sound) {
      receipt_.verdict = Verdict::kRejected;
      receipt_.reason = finding_.reason;
      // A bad checkpoint says nothing about the unit.
      status == ResultStatus::kReturned ? release() : blame("rejected: " + finding_.reason);
    } else if (finding_.finished) {
      finish();
    } else if (status == ResultStatus::kFailed) {
      blame(finding_.reason);
    } else {
      take_back();
    }
    attempt_.closed = true;
    database_.save_attempt(attempt_);
    database_.update_unit(unit_);
    database_.add_receipt(status, receipt_);
    return receipt_;
  }

  const std::vector<std::string>& unused_keys() const { return unused_keys_; }

 private:
  void finish() {
    unit_.state = UnitState::kDone;
    unit_.result_key = finding_.key;
    set_resume("", 0);
    const protocol::Assignment& assignment = exchange_.assignment().value();
    receipt_.credit = protocol::estimate_credit(assignment, receipt_.time - assignment.time);
    if (unit_.gen + 1 < project_.gens) {
      database_.add_unit({.project = unit_.project,
                          .run = unit_.run,
                          .clone = unit_.clone,
                          .gen = unit_.gen + 1,
                          .start_key = finding_.key});
    }
  }

  void blame(const std::string& reason) {
    if (attempt_.closed) {
      unused_keys_.push_back(finding_.key);
      return;
    }
    database_.add_failure(unit_.project,
                          {unit_.run, unit_.clone, unit_.gen, receipt_.time, reason, finding_.key});
    // Another client's checkpoint may be what failed.
    set_resume("", 0);
    release();
    if (++unit_.failures >= project_.max_failures && unit_.state == UnitState::kWaiting) {
      unit_.state = UnitState::kFailed;
    }
  }

  void take_back() {
    if (finding_.step > unit_.resume_step) {
      set_resume(finding_.key, finding_.step);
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
  const Exchange& exchange_;
  const Finding& finding_;
  Attempt attempt_;
  Unit unit_;
  Project project_;
  Receipt receipt_;
  std::vector<std::string> unused_keys_;
};

Receipt judge(Site& site, const Exchange& exchange, const fs::path& payload, WallTime now) {
  const Attempt attempt = site.database.attempt(exchange.unit_id()).value();
  const Unit unit = site.database.unit(attempt.unit);
  const ResultStatus status = exchange.results()->status;
  const Finding finding =
      status == ResultStatus::kDumped ? Finding() : examine(site, exchange, unit, payload);
  Receipt receipt;
  std::vector<std::string> unused_keys;
  site.database.transaction([&] {
    Settlement settlement(site, exchange, finding, now);
    receipt = settlement.apply();
    unused_keys = settlement.unused_keys();
  });
  for (const std::string& key : unused_keys) {
    site.store.discard(key);
  }
  discard_transfers(site, attempt.id);
  const std::string& reason = status == ResultStatus::kFailed ? finding.reason : receipt.reason;
  log::info("Result of {} from {}: {}, {}{}", describe(unit), attempt.user,
            protocol::kResultStatusNames.of(status), protocol::kVerdictNames.of(receipt.verdict),
            reason.empty() ? "" : ": " + reason);
  return receipt;
}

}  // namespace

Receipt collect(Site& site, const Exchange& exchange, const fs::path& payload, WallTime now) {
  const UniqueFd lock = site.store.lock(exchange.unit_id());
  const std::optional<Receipt> early = early_verdict(site, exchange, now);
  return early ? *early : judge(site, exchange, payload, now);
}

std::variant<std::uint64_t, Receipt> collect_offer(Site& site, const Exchange& exchange, std::uint64_t size,
                                                   WallTime now) {
  const UniqueFd lock = site.store.lock(exchange.unit_id());
  if (const std::optional<Receipt> early = early_verdict(site, exchange, now)) {
    return *early;
  }
  Attempt attempt = site.database.attempt(exchange.unit_id()).value();
  const std::string key = upload_key(attempt.id);
  const std::string& sha256 = exchange.results()->sha256;
  if (attempt.upload_sha256 != sha256 || attempt.upload_size != size) {
    site.store.discard(key);
    attempt.upload_sha256 = sha256;
    attempt.upload_size = size;
    site.database.save_attempt(attempt);
  }
  if (const std::uint64_t held = site.store.open_upload(key); held < size) {
    return held;
  }
  if (crypto::sha256_file(site.store.locate(key)) != sha256) {
    log::warning("The upload from {} was damaged on its way; asking for it again", attempt.user);
    site.store.discard(key);
    return site.store.open_upload(key);
  }
  return judge(site, exchange, site.store.locate(key), now);
}

Receipt inquire(Site& site, const Exchange& exchange, WallTime now) {
  Receipt receipt = unwanted(site, exchange, now).value_or(receipt_for(exchange, now, Verdict::kWanted, ""));
  receipt.sha256.clear();
  return receipt;
}

}  // namespace pleat::server
