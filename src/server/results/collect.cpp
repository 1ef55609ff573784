#include "collect.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/log.h"

#include "dispatch/attempts.h"
#include "dispatch/recovery.h"
#include "examination.h"
#include "trust/host_record.h"
#include "trust/invalidation.h"
#include "trust/spot_check.h"

namespace pleat::server {
namespace {

using protocol::Exchange;
using protocol::Receipt;
using protocol::ResultStatus;
using protocol::Verdict;

/// What a result that is offered late gets for its upload, and gets again if it is still being offered then.
constexpr std::chrono::days kLateUploadTime{1};

/// `size` is 0 for a result that comes in one piece.
Offer offer_in(const Exchange& exchange, std::uint64_t size, int round) {
  const protocol::Assignment& assignment = exchange.assignment().value();
  const protocol::Results results = exchange.results().value_or(protocol::Results());
  return {results.status,     results.sha256,   size, round, assignment.time,
          assignment.timeout, assignment.credit};
}

Receipt no_record(AttemptTables& attempts, const Exchange& exchange, WallTime now) {
  return {exchange.unit_id(),
          offer_in(exchange, 0, 0).sha256,
          now,
          Verdict::kExpired,
          0,
          attempts.find(exchange.unit_id()) ? kInvalidatedReason : "the server has no record of this unit"};
}

/// Folded steps are of use for as long as the unit is not done.
bool brings_work(ResultStatus status) {
  return status == ResultStatus::kOk || status == ResultStatus::kReturned;
}

enum class Deadline { kBinds, kWaived };

/// Why nothing more is wanted from this attempt, if that is so.
std::optional<Receipt> unwanted(HostTables& hosts, const Submission& submission, Deadline deadline) {
  const Attempt& attempt = submission.attempt;
  if (is_banned(hosts, attempt.client_id)) {
    return submission.receipt(Verdict::kRejected, kBannedReason);
  }
  if (attempt.recipe.is_check ? attempt.closed : submission.unit.state == UnitState::kDone) {
    return submission.receipt(Verdict::kDuplicate, "the unit has already been finished");
  }
  if (deadline == Deadline::kBinds && submission.now > submission.attempt.expires) {
    return submission.receipt(Verdict::kExpired,
                              "the deadline passed at " + format_iso(submission.attempt.expires));
  }
  return std::nullopt;
}

}  // namespace

void Collector::discard_transfers(const Submission& submission) {
  packer_.discard(submission.attempt);
  uploads_.discard(submission.attempt);
}

/// The verdict, if the result is not wanted whatever it holds.
std::optional<Receipt> Collector::turn_away(const Submission& submission) {
  std::optional<Receipt> receipt =
      unwanted(database_.hosts, submission,
               brings_work(submission.attempt.offer.status) ? Deadline::kWaived : Deadline::kBinds);
  if (receipt) {
    database_.transaction([&] {
      database_.attempts.close(submission.attempt.id);
      // Another server may have just accepted this very result.
      database_.attempts.add_receipt(submission.attempt.offer.status, *receipt);
      receipt = database_.attempts.receipt(submission.attempt.id, submission.results());
    });
    discard_transfers(submission);
  }
  return receipt;
}

/// The verdict if it does not depend on the payload, and otherwise what is to be judged.
std::variant<Receipt, Submission> Collector::look_up(const Exchange& exchange, std::uint64_t size,
                                                     WallTime now) {
  if (std::optional<Receipt> earlier =
          database_.attempts.receipt(exchange.unit_id(), exchange.results().value())) {
    return *earlier;
  }
  std::optional<Holding> holding = database_.attempts.holding(exchange.unit_id());
  if (!holding && brings_work(exchange.results()->status)) {
    holding = adopt_attempt(database_, packer_, keyring_, exchange, Terms::kAsSigned);
  }
  if (!holding) {
    return no_record(database_.attempts, exchange, now);
  }
  const Attempt& attempt = holding->attempt;
  Submission submission{attempt, holding->unit, now};
  Offer& offer = submission.attempt.offer;
  offer = offer_in(exchange, size, attempt.offer.round);
  if (attempt.is_capped) {
    const Project project = database_.catalog.required_project(holding->unit.project);
    offer.credit = std::min(offer.credit, project.credit);
    offer.timeout = std::min(offer.timeout, project.timeout);
  }
  if (std::optional<Receipt> receipt = turn_away(submission)) {
    return *receipt;
  }
  if (size > 0 && now > attempt.expires) {
    database_.attempts.set_expiry(attempt.id, now + kLateUploadTime);
  }
  const Offer& before = attempt.offer;
  if (size > 0 && (before.sha256 != offer.sha256 || before.size != size || before.status != offer.status)) {
    if (!before.sha256.empty() && (before.sha256 != offer.sha256 || before.size != size)) {
      uploads_.discard(attempt);
      ++offer.round;
    }
    database_.attempts.set_offer(attempt.id, offer);
  }
  return submission;
}

Receipt Collector::judge(const Submission& submission, const Content& payload) {
  const ResultStatus status = submission.attempt.offer.status;
  const bool is_check = submission.attempt.recipe.is_check;
  const Finding finding =
      status == ResultStatus::kDumped || is_check ? Finding() : examine(runs_, store_, submission, payload);
  const auto [receipt, unused_keys, refuted] =
      is_check ? settle_spot_check(database_, runs_, store_, submission, payload)
               : settle(database_, submission, finding);
  for (const std::string& key : unused_keys) {
    store_.discard(key);
  }
  discard_transfers(submission);
  const std::string& reason = status == ResultStatus::kFailed ? finding.reason : receipt.reason;
  log::info("{} of {} from {}: {}, {}{}", is_check ? "Spot check" : "Result", describe(submission.unit),
            submission.attempt.user, protocol::kResultStatusNames.of(status),
            protocol::kVerdictNames.of(receipt.verdict), reason.empty() ? "" : ": " + reason);
  if (refuted) {
    invalidate_result(database_, store_, *refuted, submission.now);
  }
  return receipt;
}

/// For an upload that has all its bytes. Nothing if they are damaged: it then starts afresh.
std::optional<Receipt> Collector::judge_upload(Submission submission) {
  Attempt& attempt = submission.attempt;
  const Content file(InputFile(uploads_.file(attempt)));
  if (ContentReader bytes(file); crypto::sha256(bytes) == attempt.offer.sha256) {
    return judge(submission, file);
  }
  log::warning("The upload from {} was damaged on its way; asking for it again", attempt.user);
  uploads_.discard(attempt);
  ++attempt.offer.round;
  database_.attempts.set_offer(attempt.id, attempt.offer);
  uploads_.open(attempt);
  return std::nullopt;
}

Receipt Collector::collect(const Exchange& exchange, const Content& payload, WallTime now) {
  const io::FileLock lock = store_.lock(exchange.unit_id());
  const std::variant<Receipt, Submission> found = look_up(exchange, 0, now);
  const auto* submission = std::get_if<Submission>(&found);
  return submission != nullptr ? judge(*submission, payload) : std::get<Receipt>(found);
}

std::variant<std::uint64_t, Receipt> Collector::collect_offer(const Exchange& exchange, std::uint64_t size,
                                                              const Uploader& uploader, WallTime now) {
  const io::FileLock lock = store_.lock(exchange.unit_id());
  const std::variant<Receipt, Submission> found = look_up(exchange, size, now);
  if (const auto* early = std::get_if<Receipt>(&found)) {
    return *early;
  }
  const auto& submission = std::get<Submission>(found);
  uploads_.reserve(submission.attempt, uploader);
  if (const std::uint64_t held = uploads_.open(submission.attempt); held < size) {
    return held;
  }
  if (const std::optional<Receipt> receipt = judge_upload(submission)) {
    return *receipt;
  }
  uploads_.reserve(submission.attempt, uploader);
  return std::uint64_t{0};
}

std::optional<Receipt> Collector::collect_upload(const Holding& holding, bool judge_now) {
  const Attempt& attempt = holding.attempt;
  // With a bucket the next request may reach another server, which then needs only the verdict, not the
  // bytes.
  if (!(judge_now || store_.in_bucket()) || attempt.offer.status == ResultStatus::kDumped) {
    return std::nullopt;
  }
  const io::FileLock lock = store_.lock(attempt.id);
  const Submission submission{attempt, holding.unit, wall_now()};
  const std::optional<Receipt> receipt = turn_away(submission);
  return !receipt && fs::exists(uploads_.file(attempt)) ? judge_upload(submission) : receipt;
}

Receipt Collector::inquire(const Exchange& exchange, WallTime now) {
  Receipt receipt = no_record(database_.attempts, exchange, now);
  std::optional<Holding> holding = database_.attempts.holding(exchange.unit_id());
  if (!holding && now <= exchange.work().value().time + exchange.assignment().value().deadline) {
    holding = adopt_attempt(database_, packer_, keyring_, exchange, Terms::kAsSigned);
  }
  if (holding) {
    const Submission submission{holding->attempt, holding->unit, now};
    receipt = unwanted(database_.hosts, submission, Deadline::kBinds)
                  .value_or(submission.receipt(Verdict::kWanted, ""));
    receipt.verdict = receipt.verdict == Verdict::kRejected ? Verdict::kExpired : receipt.verdict;
  }
  receipt.sha256.clear();
  return receipt;
}

}  // namespace pleat::server
