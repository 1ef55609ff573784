#include "pleat/server/results/collect.h"

#include "pleat/base/crypto/hash.h"
#include "pleat/base/log.h"
#include "pleat/server/dispatch/dispatch.h"

#include "dispatch/recovery.h"
#include "dispatch/transfers.h"
#include "examination.h"
#include "settlement.h"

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

Receipt no_record(const Exchange& exchange, WallTime now) {
  return {exchange.unit_id(),
          offer_in(exchange, 0, 0).sha256,
          now,
          Verdict::kExpired,
          0,
          "the server has no record of this unit"};
}

/// Folded steps are of use for as long as the unit is not done.
bool brings_work(ResultStatus status) {
  return status == ResultStatus::kOk || status == ResultStatus::kReturned;
}

enum class Deadline { kBinds, kWaived };

/// Why nothing more is wanted from this attempt, if that is so.
std::optional<Receipt> unwanted(const Submission& submission, Deadline deadline) {
  if (submission.unit.state == UnitState::kDone) {
    return submission.receipt(Verdict::kDuplicate, "the unit has already been finished");
  }
  if (deadline == Deadline::kBinds && submission.now > submission.attempt.expires) {
    return submission.receipt(Verdict::kExpired,
                              "the deadline passed at " + format_iso(submission.attempt.expires));
  }
  return std::nullopt;
}

void discard_transfers(Site& site, const Submission& submission) {
  discard_download(site, submission.attempt);
  discard_upload(site, submission.attempt);
}

/// The verdict, if the result is not wanted whatever it holds.
std::optional<Receipt> turn_away(Site& site, const Submission& submission) {
  std::optional<Receipt> receipt = unwanted(
      submission, brings_work(submission.attempt.offer.status) ? Deadline::kWaived : Deadline::kBinds);
  if (receipt) {
    site.database.transaction([&] {
      site.database.close_attempt(submission.attempt.id);
      // Another server may have just accepted this very result.
      site.database.add_receipt(submission.attempt.offer.status, *receipt);
      receipt = site.database.receipt(submission.attempt.id, submission.results());
    });
    discard_transfers(site, submission);
  }
  return receipt;
}

/// The verdict if it does not depend on the payload, and otherwise what is to be judged.
std::variant<Receipt, Submission> look_up(Site& site, const Exchange& exchange, std::uint64_t size,
                                          WallTime now) {
  if (std::optional<Receipt> earlier =
          site.database.receipt(exchange.unit_id(), exchange.results().value())) {
    return *earlier;
  }
  std::optional<Holding> holding = site.database.holding(exchange.unit_id());
  if (!holding && brings_work(exchange.results()->status)) {
    holding = adopt_attempt(site, exchange);
  }
  if (!holding) {
    return no_record(exchange, now);
  }
  const Attempt& attempt = holding->attempt;
  Submission submission{attempt, holding->unit, now};
  Offer& offer = submission.attempt.offer;
  offer = offer_in(exchange, size, attempt.offer.round);
  if (std::optional<Receipt> receipt = turn_away(site, submission)) {
    return *receipt;
  }
  if (size > 0 && now > attempt.expires) {
    site.database.set_expiry(attempt.id, now + kLateUploadTime);
  }
  const Offer& before = attempt.offer;
  if (size > 0 && (before.sha256 != offer.sha256 || before.size != size || before.status != offer.status)) {
    if (!before.sha256.empty() && (before.sha256 != offer.sha256 || before.size != size)) {
      discard_upload(site, attempt);
      ++offer.round;
    }
    site.database.transaction([&] { site.database.set_offer(attempt.id, offer); }, Transaction::kQuick);
  }
  return submission;
}

Receipt judge(Site& site, const Submission& submission, const Content& payload) {
  const ResultStatus status = submission.attempt.offer.status;
  const Finding finding = status == ResultStatus::kDumped ? Finding() : examine(site, submission, payload);
  const auto [receipt, unused_keys] = settle(site.database, submission, finding);
  for (const std::string& key : unused_keys) {
    site.store.discard(key);
  }
  discard_transfers(site, submission);
  const std::string& reason = status == ResultStatus::kFailed ? finding.reason : receipt.reason;
  log::info("Result of {} from {}: {}, {}{}", describe(submission.unit), submission.attempt.user,
            protocol::kResultStatusNames.of(status), protocol::kVerdictNames.of(receipt.verdict),
            reason.empty() ? "" : ": " + reason);
  return receipt;
}

/// For an upload that has all its bytes. Nothing if they are damaged: it then starts afresh.
std::optional<Receipt> judge_upload(Site& site, Submission submission) {
  Attempt& attempt = submission.attempt;
  const Content file(InputFile(upload_file(site, attempt)));
  if (ContentReader bytes(file); crypto::sha256(bytes) == attempt.offer.sha256) {
    return judge(site, submission, file);
  }
  log::warning("The upload from {} was damaged on its way; asking for it again", attempt.user);
  discard_upload(site, attempt);
  ++attempt.offer.round;
  site.database.set_offer(attempt.id, attempt.offer);
  open_upload(site, attempt);
  return std::nullopt;
}

}  // namespace

Receipt collect(Site& site, const Exchange& exchange, const Content& payload, WallTime now) {
  const io::FileLock lock = site.store.lock(exchange.unit_id());
  const std::variant<Receipt, Submission> found = look_up(site, exchange, 0, now);
  const auto* submission = std::get_if<Submission>(&found);
  return submission != nullptr ? judge(site, *submission, payload) : std::get<Receipt>(found);
}

std::variant<std::uint64_t, Receipt> collect_offer(Site& site, const Exchange& exchange, std::uint64_t size,
                                                   WallTime now) {
  const io::FileLock lock = site.store.lock(exchange.unit_id());
  const std::variant<Receipt, Submission> found = look_up(site, exchange, size, now);
  if (const auto* early = std::get_if<Receipt>(&found)) {
    return *early;
  }
  const auto& submission = std::get<Submission>(found);
  if (const std::uint64_t held = open_upload(site, submission.attempt); held < size) {
    return held;
  }
  if (const std::optional<Receipt> receipt = judge_upload(site, submission)) {
    return *receipt;
  }
  return std::uint64_t{0};
}

Collected collect_bytes(Site& site, const Holding& holding, std::uint64_t offset, Source& bytes,
                        bool judge_now) {
  const Attempt& attempt = holding.attempt;
  const Offer& offer = attempt.offer;
  // With a bucket the next request may reach another server, which then needs only the verdict, not the
  // bytes.
  const bool judging = (judge_now || site.store.in_bucket()) && offer.status != ResultStatus::kDumped;
  Collected collected{extend_upload(site, attempt, offset, bytes)};
  if (judging && collected.held == offer.size) {
    const io::FileLock lock = site.store.lock(attempt.id);
    const Submission submission{attempt, holding.unit, wall_now()};
    collected.receipt = turn_away(site, submission);
    if (!collected.receipt && fs::exists(upload_file(site, attempt))) {
      collected.receipt = judge_upload(site, submission);
    }
  }
  return collected;
}

Receipt inquire(Site& site, const Exchange& exchange, WallTime now) {
  Receipt receipt = no_record(exchange, now);
  std::optional<Holding> holding = site.database.holding(exchange.unit_id());
  if (!holding && now <= exchange.work().value().time + exchange.assignment().value().deadline) {
    holding = adopt_attempt(site, exchange);
  }
  if (holding) {
    const Submission submission{holding->attempt, holding->unit, now};
    receipt = unwanted(submission, Deadline::kBinds).value_or(submission.receipt(Verdict::kWanted, ""));
  }
  receipt.sha256.clear();
  return receipt;
}

}  // namespace pleat::server
