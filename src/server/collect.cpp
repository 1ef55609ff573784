// The rules: the first sound result finishes a unit, whoever sends it and even after the timeout. A dump or a
// hand-back puts the unit back without blame. A failed or unsound result, once an attempt, is one host's word
// against the unit, which is given up when enough different hosts agree. It also counts against the host,
// unless that has failed the same unit before.
#include "pleat/server/collect.h"

#include <algorithm>

#include "pleat/base/encoding.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/coreapi/launch.h"
#include "pleat/crypto/hash.h"
#include "pleat/server/dispatch.h"

#include "matching.h"
#include "result_check.h"
#include "transfers.h"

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
  /// The core's claims.
  unitfile::ResultSummary summary;
  /// It holds the whole unit. So may a hand-back, if the core had made the last step.
  bool finished = false;
  /// In atoms times steps a second; 0 if unknown.
  double speed = 0;
};

/// A result that is to be judged. `attempt.offer` says what it is, even if it came in one piece.
struct Delivery {
  Attempt attempt;
  Unit unit;
  WallTime now;

  protocol::Results results() const { return {attempt.offer.status, attempt.offer.sha256}; }
  Receipt receipt(Verdict verdict, std::string reason) const {
    return {attempt.id, attempt.offer.sha256, now, verdict, 0, std::move(reason)};
  }
};

/// `size` is 0 for a result that comes in one piece.
Offer offer_in(const Exchange& exchange, std::uint64_t size, int round) {
  const protocol::Assignment& assignment = exchange.assignment().value();
  const protocol::Results results = exchange.results().value_or(protocol::Results());
  return {results.status,     results.sha256,   size, round, assignment.time,
          assignment.timeout, assignment.credit};
}

Receipt no_record(const Exchange& exchange, WallTime now) {
  return {exchange.unit_id(),
          offer_in(exchange, 0, 0).sha256,
          now,
          Verdict::kExpired,
          0,
          "the server has no record of this unit"};
}

/// Why nothing more is wanted from this attempt, if that is so.
std::optional<Receipt> unwanted(const Delivery& delivery) {
  if (delivery.unit.state == UnitState::kDone) {
    return delivery.receipt(Verdict::kDuplicate, "the unit has already been finished");
  }
  if (delivery.now > delivery.attempt.expires) {
    return delivery.receipt(Verdict::kExpired,
                            "the deadline passed at " + format_iso(delivery.attempt.expires));
  }
  return std::nullopt;
}

void close_attempt(Database& database, Attempt attempt) {
  attempt.closed = true;
  attempt.recipe = {};
  database.update_attempt(attempt);
}

void discard_transfers(Site& site, const Attempt& attempt) {
  discard_download(site, attempt);
  discard_upload(site, attempt);
}

/// The verdict, if the result is not wanted whatever it holds.
std::optional<Receipt> turn_away(Site& site, const Delivery& delivery) {
  std::optional<Receipt> receipt = unwanted(delivery);
  if (receipt) {
    site.database.transaction([&] {
      close_attempt(site.database, site.database.attempt(delivery.attempt.id, Read::kForUpdate).value());
      // Another server may have just accepted this very result.
      site.database.add_receipt(delivery.attempt.offer.status, *receipt);
      receipt = site.database.receipt(delivery.attempt.id, delivery.results());
    });
    discard_transfers(site, delivery.attempt);
  }
  return receipt;
}

/// The verdict if it does not depend on the payload, and otherwise what is to be judged.
std::variant<Receipt, Delivery> look_up(Site& site, const Exchange& exchange, std::uint64_t size,
                                        WallTime now) {
  if (std::optional<Receipt> earlier =
          site.database.receipt(exchange.unit_id(), exchange.results().value())) {
    return *earlier;
  }
  const std::optional<Attempt> attempt = site.database.attempt(exchange.unit_id());
  if (!attempt) {
    return no_record(exchange, now);
  }
  Delivery delivery{*attempt, site.database.unit(attempt->unit), now};
  Offer& offer = delivery.attempt.offer;
  offer = offer_in(exchange, size, attempt->offer.round);
  if (std::optional<Receipt> receipt = turn_away(site, delivery)) {
    return *receipt;
  }
  const Offer& before = attempt->offer;
  if (size > 0 && (before.sha256 != offer.sha256 || before.size != size || before.status != offer.status)) {
    if (!before.sha256.empty() && (before.sha256 != offer.sha256 || before.size != size)) {
      discard_upload(site, *attempt);
      ++offer.round;
    }
    site.database.transaction([&] { site.database.set_offer(attempt->id, offer); }, Transaction::kQuick);
  }
  return delivery;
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

void keep_unopened(const fs::path& payload, const fs::path& folder) {
  remove_tree(folder);
  make_directories(folder);
  fs::copy_file(payload, folder / coreapi::kResultFile);
}

double speed_in(const unitfile::ResultSummary& summary, const RunFacts& facts) {
  constexpr double kPsPerNs = 1000;
  constexpr double kSecondsPerDay = 86400;
  const double speed =
      static_cast<double>(facts.run.atoms) * summary.ns_per_day * kPsPerNs / facts.step_ps / kSecondsPerDay;
  return speed > 1e-9 && speed < 1e18 ? speed : 0;
}

/// Checks the payload and stores its files. Nothing refers to them until settle() commits.
Finding examine(Site& site, const Delivery& delivery, const fs::path& payload) {
  const Unit& unit = delivery.unit;
  const ResultStatus status = delivery.attempt.offer.status;
  const std::shared_ptr<const RunFacts> facts = site.run_facts(unit.project, unit.run);
  const Expectation expected{coordinates_of(unit), facts->run.atoms, facts->settings};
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
  const std::string upload = crypto::sha256(delivery.attempt.id + delivery.attempt.offer.sha256);
  const std::string key = fmt::format("results/{}/run{}/clone{}/gen{}-{}-{}", unit.project, unit.run,
                                      unit.clone, unit.gen, kind, to_hex(upload.substr(0, 8)));
  site.store.put(key, folder);
  return {true,     summary.reason.empty() ? "the core gave no reason" : summary.reason,
          key,      summary,
          finished, speed_in(summary, *facts)};
}

/// One verdict's changes, made inside a transaction.
class Settlement {
 public:
  Settlement(Database& database, const Project& project, const Delivery& delivery, const Finding& finding)
      : database_(database),
        project_(project),
        offer_(delivery.attempt.offer),
        finding_(finding),
        attempt_(database_.attempt(delivery.attempt.id, Read::kForUpdate).value()),
        unit_(database_.unit(attempt_.unit, Read::kForUpdate)),
        receipt_(delivery.receipt(Verdict::kAccepted, "")) {}

  Receipt apply() {
    const ResultStatus status = offer_.status;
    // Another server may have judged the same upload meanwhile. Its files are these.
    if (const auto earlier =
            attempt_.closed ? database_.receipt(attempt_.id, {status, offer_.sha256}) : std::nullopt) {
      return *earlier;
    }
    if (unit_.state == UnitState::kDone) {
      receipt_.verdict = Verdict::kDuplicate;
      receipt_.reason = "the unit has already been finished";
      unused_keys_.push_back(finding_.key);
    } else if (!finding_.sound) {
      receipt_.verdict = Verdict::kRejected;
      receipt_.reason = printable(finding_.reason);
      // A bad checkpoint says nothing about the unit.
      status == ResultStatus::kReturned ? release() : blame("rejected: " + finding_.reason);
    } else if (finding_.finished) {
      finish();
    } else if (status == ResultStatus::kFailed) {
      blame(finding_.reason);
    } else {
      take_back();
    }
    close_attempt(database_, attempt_);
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
    const auto deadline = std::chrono::round<std::chrono::seconds>(attempt_.expires - attempt_.issued);
    receipt_.credit =
        protocol::estimate_credit({.deadline = deadline, .timeout = offer_.timeout, .credit = offer_.credit},
                                  receipt_.time - offer_.assigned);
    // The catalog may be a moment old, but a project only ever grows.
    if (unit_.gen + 1 < project_.gens || unit_.gen + 1 < database_.lock_gens(project_.id)) {
      database_.add_unit({.project = unit_.project,
                          .run = unit_.run,
                          .clone = unit_.clone,
                          .gen = unit_.gen + 1,
                          .start_key = finding_.key});
    }
    give_credit();
  }

  void give_credit() {
    constexpr std::size_t kLongest = 100;
    const unitfile::ResultSummary& summary = finding_.summary;
    unit_.made = {receipt_.time,
                  attempt_.user,
                  attempt_.team,
                  receipt_.credit,
                  printable(summary.core_version, kLongest),
                  printable(summary.platform, kLongest),
                  printable(summary.device, kLongest),
                  printable(summary.precision, kLongest),
                  finding_.speed > 0 ? summary.ns_per_day : 0};
    if (const std::optional<Host> host = database_.host(attempt_.client_id); host && host->streak > 0) {
      database_.save_host({attempt_.client_id, attempt_.user, 0, {}});
    }
    database_.add_contribution({attempt_.client_id, attempt_.device, unit_.project, attempt_.user,
                                attempt_.team, 1, receipt_.credit,
                                finding_.speed * 100 / attempt_.usage_percent, receipt_.time});
  }

  void blame(const std::string& reason) {
    if (attempt_.closed) {
      unused_keys_.push_back(finding_.key);
      return;
    }
    std::vector<std::string> accusers = database_.accusers(unit_.id);
    if (std::ranges::count(accusers, attempt_.client_id) == 0) {
      accusers.push_back(attempt_.client_id);
      const int streak = database_.host(attempt_.client_id, Read::kForUpdate).value_or(Host()).streak + 1;
      database_.save_host({attempt_.client_id, attempt_.user, streak, receipt_.time + rest_after(streak)});
    }
    database_.add_failure({unit_.project, unit_.run, unit_.clone, unit_.gen, receipt_.time, printable(reason),
                           finding_.key, unit_.id, attempt_.client_id, attempt_.user});
    // Another client's checkpoint may be what failed.
    set_resume("", 0);
    release();
    ++unit_.failures;
    if (std::ssize(accusers) >= project_.max_failures && unit_.state == UnitState::kWaiting) {
      unit_.state = UnitState::kFailed;
    }
  }

  void take_back() {
    if (finding_.summary.step > unit_.resume_step) {
      set_resume(finding_.key, finding_.summary.step);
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
  const Project& project_;
  const Offer& offer_;
  const Finding& finding_;
  Attempt attempt_;
  Unit unit_;
  Receipt receipt_;
  std::vector<std::string> unused_keys_;
};

Receipt judge(Site& site, const Delivery& delivery, const fs::path& payload) {
  const ResultStatus status = delivery.attempt.offer.status;
  const Finding finding = status == ResultStatus::kDumped ? Finding() : examine(site, delivery, payload);
  const std::shared_ptr<const Catalog> catalog = site.database.catalog();
  Receipt receipt;
  std::vector<std::string> unused_keys;
  site.database.transaction([&] {
    Settlement settlement(site.database, *catalog->find(delivery.unit.project), delivery, finding);
    receipt = settlement.apply();
    unused_keys = settlement.unused_keys();
  });
  for (const std::string& key : unused_keys) {
    site.store.discard(key);
  }
  discard_transfers(site, delivery.attempt);
  const std::string& reason = status == ResultStatus::kFailed ? finding.reason : receipt.reason;
  log::info("Result of {} from {}: {}, {}{}", describe(delivery.unit), delivery.attempt.user,
            protocol::kResultStatusNames.of(status), protocol::kVerdictNames.of(receipt.verdict),
            reason.empty() ? "" : ": " + reason);
  return receipt;
}

/// For an upload that has all its bytes. Nothing if they are damaged: it then starts afresh.
std::optional<Receipt> judge_upload(Site& site, Delivery delivery) {
  Attempt& attempt = delivery.attempt;
  const fs::path file = upload_file(site, attempt);
  if (crypto::sha256_file(file) == attempt.offer.sha256) {
    return judge(site, delivery, file);
  }
  log::warning("The upload from {} was damaged on its way; asking for it again", attempt.user);
  discard_upload(site, attempt);
  ++attempt.offer.round;
  site.database.set_offer(attempt.id, attempt.offer);
  open_upload(site, attempt);
  return std::nullopt;
}

}  // namespace

Receipt collect(Site& site, const Exchange& exchange, const fs::path& payload, WallTime now) {
  const UniqueFd lock = site.store.lock(exchange.unit_id());
  const std::variant<Receipt, Delivery> found = look_up(site, exchange, 0, now);
  const auto* delivery = std::get_if<Delivery>(&found);
  return delivery != nullptr ? judge(site, *delivery, payload) : std::get<Receipt>(found);
}

std::variant<std::uint64_t, Receipt> collect_offer(Site& site, const Exchange& exchange, std::uint64_t size,
                                                   WallTime now) {
  const UniqueFd lock = site.store.lock(exchange.unit_id());
  const std::variant<Receipt, Delivery> found = look_up(site, exchange, size, now);
  if (const auto* early = std::get_if<Receipt>(&found)) {
    return *early;
  }
  const auto& delivery = std::get<Delivery>(found);
  if (const std::uint64_t held = open_upload(site, delivery.attempt); held < size) {
    return held;
  }
  if (const std::optional<Receipt> receipt = judge_upload(site, delivery)) {
    return *receipt;
  }
  return std::uint64_t{0};
}

std::optional<std::uint64_t> collect_bytes(Site& site, const Attempt& attempt, std::uint64_t offset,
                                           Source& bytes) {
  const std::optional<std::uint64_t> held = extend_upload(site, attempt, offset, bytes);
  if (site.store.in_bucket() && held == attempt.offer.size && attempt.offer.status != ResultStatus::kDumped) {
    // The next request may reach another server, which then needs only the verdict, not the bytes.
    const UniqueFd lock = site.store.lock(attempt.id);
    const Delivery delivery{attempt, site.database.unit(attempt.unit), wall_now()};
    if (!turn_away(site, delivery) && fs::exists(upload_file(site, attempt))) {
      judge_upload(site, delivery);
    }
  }
  return held;
}

Receipt inquire(Site& site, const Exchange& exchange, WallTime now) {
  const std::optional<Attempt> attempt = site.database.attempt(exchange.unit_id());
  Receipt receipt = no_record(exchange, now);
  if (attempt) {
    const Delivery delivery{*attempt, site.database.unit(attempt->unit), now};
    receipt = unwanted(delivery).value_or(delivery.receipt(Verdict::kWanted, ""));
  }
  receipt.sha256.clear();
  return receipt;
}

}  // namespace pleat::server
