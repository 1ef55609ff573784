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
std::optional<Receipt> unwanted(const Delivery& delivery, Deadline deadline) {
  if (delivery.unit.state == UnitState::kDone) {
    return delivery.receipt(Verdict::kDuplicate, "the unit has already been finished");
  }
  if (deadline == Deadline::kBinds && delivery.now > delivery.attempt.expires) {
    return delivery.receipt(Verdict::kExpired,
                            "the deadline passed at " + format_iso(delivery.attempt.expires));
  }
  return std::nullopt;
}

void discard_transfers(Site& site, const Delivery& delivery) {
  discard_download(site, delivery.attempt);
  discard_upload(site, delivery.attempt, !delivery.came_at_once);
}

/// The verdict, if the result is not wanted whatever it holds.
std::optional<Receipt> turn_away(Site& site, const Delivery& delivery) {
  std::optional<Receipt> receipt =
      unwanted(delivery, brings_work(delivery.attempt.offer.status) ? Deadline::kWaived : Deadline::kBinds);
  if (receipt) {
    site.database.transaction([&] {
      site.database.close_attempt(delivery.attempt.id);
      // Another server may have just accepted this very result.
      site.database.add_receipt(delivery.attempt.offer.status, *receipt);
      receipt = site.database.receipt(delivery.attempt.id, delivery.results());
    });
    discard_transfers(site, delivery);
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
  std::optional<Holding> holding = site.database.holding(exchange.unit_id());
  if (!holding && brings_work(exchange.results()->status)) {
    holding = adopt_attempt(site, exchange);
  }
  if (!holding) {
    return no_record(exchange, now);
  }
  const Attempt& attempt = holding->attempt;
  Delivery delivery{attempt, holding->unit, now};
  Offer& offer = delivery.attempt.offer;
  offer = offer_in(exchange, size, attempt.offer.round);
  if (std::optional<Receipt> receipt = turn_away(site, delivery)) {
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
  return delivery;
}

Receipt judge(Site& site, const Delivery& delivery, const Content& payload) {
  const ResultStatus status = delivery.attempt.offer.status;
  const Finding finding = status == ResultStatus::kDumped ? Finding() : examine(site, delivery, payload);
  const auto [receipt, unused_keys] = settle(site.database, delivery, finding);
  for (const std::string& key : unused_keys) {
    site.store.discard(key);
  }
  discard_transfers(site, delivery);
  const std::string& reason = status == ResultStatus::kFailed ? finding.reason : receipt.reason;
  log::info("Result of {} from {}: {}, {}{}", describe(delivery.unit), delivery.attempt.user,
            protocol::kResultStatusNames.of(status), protocol::kVerdictNames.of(receipt.verdict),
            reason.empty() ? "" : ": " + reason);
  return receipt;
}

/// For an upload that has all its bytes. Nothing if they are damaged: it then starts afresh.
std::optional<Receipt> judge_upload(Site& site, Delivery delivery) {
  Attempt& attempt = delivery.attempt;
  const Content file(InputFile(upload_file(site, attempt)));
  if (ContentReader bytes(file); crypto::sha256(bytes) == attempt.offer.sha256) {
    return judge(site, delivery, file);
  }
  log::warning("The upload from {} was damaged on its way; asking for it again", attempt.user);
  discard_upload(site, attempt);
  ++attempt.offer.round;
  site.database.set_offer(attempt.id, attempt.offer);
  open_upload(site, attempt);
  return std::nullopt;
}

/// Reads the first piece of a source ahead of time.
class Peeked : public Source {
 public:
  explicit Peeked(Source& source) : rest_(source), first_(block_.fill_from(source)) {}

  /// Until read() is called.
  std::string_view first() const { return first_; }

  std::size_t read(std::span<char> buffer) override {
    if (first_.empty()) {
      return rest_.read(buffer);
    }
    const std::size_t count = first_.copy(buffer.data(), buffer.size());
    first_.remove_prefix(count);
    return count;
  }

 private:
  Source& rest_;
  Block block_;
  std::string_view first_;
};

}  // namespace

Receipt collect(Site& site, const Exchange& exchange, const Content& payload, WallTime now) {
  const UniqueFd lock = site.store.lock(exchange.unit_id());
  const std::variant<Receipt, Delivery> found = look_up(site, exchange, 0, now);
  const auto* delivery = std::get_if<Delivery>(&found);
  return delivery != nullptr ? judge(site, *delivery, payload) : std::get<Receipt>(found);
}

std::variant<std::uint64_t, Receipt> collect_offer(Site& site, const Exchange& exchange, std::uint64_t size,
                                                   WallTime now) {
  const Attempt first{.id = exchange.unit_id(), .offer = offer_in(exchange, size, 0)};
  if (size > 0 && site.database.set_first_offer(first.id, first.offer, now)) {
    return site.store.in_bucket() ? 0 : open_upload(site, first);
  }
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

Collected collect_bytes(Site& site, const Holding& holding, std::uint64_t offset, Source& bytes,
                        bool judge_now) {
  const Attempt& attempt = holding.attempt;
  const Offer& offer = attempt.offer;
  // With a bucket the next request may reach another server, which then needs only the verdict, not the
  // bytes.
  const bool judging = (judge_now || site.store.in_bucket()) && offer.status != ResultStatus::kDumped;
  Peeked body(bytes);
  // One that came in a single piece needs no file.
  if (judging && offset == 0 && body.first().size() == offer.size &&
      crypto::sha256(body.first()) == offer.sha256) {
    const UniqueFd lock = site.store.lock(attempt.id);
    const Delivery delivery{attempt, holding.unit, wall_now(), true};
    const std::optional<Receipt> refusal = turn_away(site, delivery);
    return {offer.size, refusal ? *refusal : judge(site, delivery, Content(std::string(body.first())))};
  }
  Collected collected{extend_upload(site, attempt, offset, body)};
  if (judging && collected.held == offer.size) {
    const UniqueFd lock = site.store.lock(attempt.id);
    const Delivery delivery{attempt, holding.unit, wall_now(), came_at_once(attempt, offset)};
    collected.receipt = turn_away(site, delivery);
    if (!collected.receipt && fs::exists(upload_file(site, attempt))) {
      collected.receipt = judge_upload(site, delivery);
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
    const Delivery delivery{holding->attempt, holding->unit, now};
    receipt = unwanted(delivery, Deadline::kBinds).value_or(delivery.receipt(Verdict::kWanted, ""));
  }
  receipt.sha256.clear();
  return receipt;
}

}  // namespace pleat::server
