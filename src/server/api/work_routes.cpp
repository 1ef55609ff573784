#include "work_routes.h"

#include "pleat/base/crypto/hash.h"
#include "pleat/base/limits.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"

#include "dispatch/attempts.h"
#include "dispatch/contact.h"
#include "result_message.h"
#include "trust/revoked_envelopes.h"

namespace pleat::server {
namespace {

using net::ServerReply;
using net::ServerRequest;
using protocol::ResultStatus;
using protocol::Verdict;

constexpr const char* kDisowned = "the key that signed this assignment has been revoked";

/// Empty for what cannot be one.
std::string unit_id_in(const ServerRequest& request) {
  const std::string id = split(request.path, "/").at(2);
  return from_base64(id) ? id : "";
}

template <typename Record>
Record known(std::optional<Record> record) {
  if (record) {
    return *std::move(record);
  }
  throw Refused(404, "the server has no record of this unit");
}

std::uint64_t offset_in(const ServerRequest& request) {
  constexpr std::string_view kOffset = "offset=";
  const auto offset = request.query.starts_with(kOffset)
                          ? parse_number<std::uint64_t>(request.query.substr(kOffset.size()))
                          : std::nullopt;
  return offset ? *offset : throw Refused(400, "the URL lacks ?offset=N");
}

protocol::Receipt disowned_receipt(const protocol::Exchange& exchange) {
  return {exchange.unit_id(),
          exchange.results().value_or(protocol::Results()).sha256,
          wall_now(),
          Verdict::kExpired,
          0,
          kDisowned};
}

}  // namespace

WorkRoutes::Verified WorkRoutes::verify(Incoming& incoming, std::string_view body) {
  const std::shared_ptr<const ServerKeys> keys = site_.keyring.server_keys();
  std::optional<Verified> message;
  const auto read = [&](const crypto::TrustRoot& root) {
    reading_message([&] { message = {protocol::read_posted(body, root)}; });
    incoming.identify(message->exchange.request().client_id);
  };
  try {
    read(keys->root);
  } catch (const Refused&) {
    if (!keys->statement) {
      throw;
    }
    read(keys->any_root());
    const Authenticity proven =
        prove_envelopes(site_.database, packer_, site_.keyring, message->exchange, wall_now());
    if (proven == Authenticity::kForged) {
      throw Refused(400, kDisowned);
    }
    if (proven == Authenticity::kLacksCore) {
      throw Unavailable(fmt::format("the lab was restored from a backup that lacks this {}'s core, {}",
                                    message->exchange.results() ? "result" : "unit",
                                    printable(message->exchange.assignment()->core.url)),
                        "The lab must publish that core again");
    }
    message->is_disowned = proven == Authenticity::kUnproven;
  }
  return *std::move(message);
}

net::BodyReceiver WorkRoutes::receive_message(Incoming& incoming, Respond respond) {
  incoming.require_length_within(limits::kMessageBytes);
  const auto body = std::make_shared<std::string>();
  const auto allowance = std::make_shared<UnverifiedAllowance>(ledger_, incoming);
  return {[body, allowance](std::string_view bytes) {
            if (body->size() + bytes.size() > limits::kMessageBytes) {
              throw Refused(400,
                            "the message is larger than the limit of " + format_size(limits::kMessageBytes));
            }
            allowance->resize(body->size() + bytes.size());
            *body += bytes;
            return std::nullopt;
          },
          [this, &incoming, respond, body] { return (this->*respond)(incoming, verify(incoming, *body)); }};
}

ServerReply WorkRoutes::signed_receipt(const protocol::Receipt& receipt) {
  return {200, kJson, protocol::receipt_reply(receipt, site_.keyring.server_keys()->work)};
}

ServerReply WorkRoutes::verdict_reply(const Incoming& incoming, ResultStatus status,
                                      const protocol::Receipt& receipt) {
  if (incoming.has_extensions()) {
    return signed_receipt(receipt);
  }
  if (status != ResultStatus::kDumped &&
      (receipt.verdict == Verdict::kRejected || receipt.verdict == Verdict::kExpired)) {
    return refusal(receipt.verdict == Verdict::kExpired ? 410 : 400, receipt.reason);
  }
  const std::string_view word = receipt.verdict == Verdict::kAccepted
                                    ? protocol::kResultStatusNames.of(status)
                                    : protocol::kVerdictNames.of(receipt.verdict);
  return {200, kJson, protocol::plain_upload_reply(word, receipt.credit)};
}

net::Answer WorkRoutes::post_assign(Incoming& incoming) {
  return receive_message(incoming, &WorkRoutes::assign);
}

ServerReply WorkRoutes::assign(Incoming& incoming, const Verified& message) {
  const protocol::Exchange& exchange = message.exchange;
  const std::shared_ptr<const ServerKeys> keys = site_.keyring.server_keys();
  const Claimant claimant{incoming.network, incoming.options->units_per_host,
                          incoming.options->units_per_address};
  if (!exchange.assignment()) {
    note_request(site_.database.machines, exchange.request(), incoming.network, wall_now());
    return {200, kJson, dispatcher_.assign(exchange, claimant, *keys, wall_now()).message()};
  }
  if (message.is_disowned) {
    throw Unavailable(kDisowned, kAskAgain);
  }
  const Issued issued = dispatcher_.issue(exchange, claimant, *keys, wall_now());
  if (incoming.has_extensions()) {
    return {200, kJson, issued.exchange.message()};
  }
  const std::optional<Content> payload = packer_.open(issued.attempt);
  if (!payload) {
    throw Unavailable("the unit has changed since it was packed", "Ask for a new assignment");
  }
  auto body = std::make_unique<protocol::PayloadMessage>(
      issued.exchange.message(), std::make_unique<ContentReader>(*payload), issued.attempt.size);
  const std::uint64_t size = body->size();
  return {200, kJson, std::move(body), size};
}

net::Answer WorkRoutes::post_results(Incoming& incoming) {
  incoming.require_length_within(2 * limits::kPayloadBytes);
  const auto authenticate = [this, &incoming](const std::string& envelopes) {
    const Verified message = verify(incoming, envelopes);
    if (!message.exchange.work() || message.is_disowned) {
      throw Refused(400, message.is_disowned ? kDisowned : "the message has no wu");
    }
    return message.exchange.request().client_id;
  };
  const auto body = std::make_shared<ResultMessage>(ledger_, incoming, site_.store.cache(), authenticate);
  return net::BodyReceiver{[body](std::string_view bytes) {
                             body->write(bytes);
                             return std::nullopt;
                           },
                           [this, &incoming, body] { return take_results(incoming, *body); }};
}

ServerReply WorkRoutes::take_results(Incoming& incoming, ResultMessage& body) {
  const Verified message = verify(incoming, body.finish());
  const protocol::Exchange& exchange = message.exchange;
  if (!exchange.results()) {
    throw Refused(400, "the message has no results");
  }
  const ResultStatus status = exchange.results()->status;
  if (message.is_disowned) {
    log::info("A result of project {} from {} is turned away: {}, and the lab would not have sent that unit",
              exchange.assignment().value().project,
              describe_host(printable(exchange.request().user), exchange.request().client_id), kDisowned);
    return verdict_reply(incoming, status, disowned_receipt(exchange));
  }
  note_contact(site_.database.machines, exchange.request().client_id, wall_now());
  if (status != ResultStatus::kDumped && !body.has_payload()) {
    if (!message.size || !incoming.has_extensions()) {
      throw Refused(400, "the message has no data");
    }
    const Uploader uploader{incoming.network, incoming.options->upload_mib_per_host * limits::kMiB,
                            incoming.options->upload_mib_per_address * limits::kMiB};
    const auto outcome = collector_.collect_offer(exchange, *message.size, uploader, wall_now());
    if (const auto* held = std::get_if<std::uint64_t>(&outcome)) {
      return {200, kJson, protocol::offset_reply(*held)};
    }
    return signed_receipt(std::get<protocol::Receipt>(outcome));
  }
  const Content payload = body.payload();
  if (ContentReader bytes(payload);
      status != ResultStatus::kDumped && crypto::sha256(bytes) != exchange.results()->sha256) {
    throw Unavailable("the result was damaged on its way: its SHA-256 is not the signed one",
                      "Send it again");
  }
  return verdict_reply(incoming, status, collector_.collect(exchange, payload, wall_now()));
}

net::Answer WorkRoutes::post_unit(Incoming& incoming) {
  return receive_message(incoming, &WorkRoutes::inquire);
}

ServerReply WorkRoutes::inquire(Incoming& /*incoming*/, const Verified& message) {
  if (!message.exchange.work()) {
    throw Refused(400, "the message has no wu");
  }
  return signed_receipt(message.is_disowned ? disowned_receipt(message.exchange)
                                            : collector_.inquire(message.exchange, wall_now()));
}

net::Answer WorkRoutes::get_unit_data(Incoming& incoming) {
  const Attempt attempt = known(site_.database.attempts.find(unit_id_in(incoming.request)));
  incoming.identify(attempt.client_id);
  if (attempt.closed || wall_now() > attempt.expires) {
    throw Refused(410, "the unit has been returned or has expired");
  }
  const std::optional<Content> payload = packer_.open(attempt);
  if (!payload) {
    throw Refused(410, "the unit has changed since it was packed");
  }
  return net::content_reply(incoming.request, *payload);
}

net::Answer WorkRoutes::put_unit_result(Incoming& incoming) {
  const Holding holding = known(site_.database.attempts.holding(unit_id_in(incoming.request)));
  incoming.identify(holding.attempt.client_id);
  const std::shared_ptr<UploadWriter> writer = uploads_.extend(holding.attempt, offset_in(incoming.request));
  if (!writer) {
    return refusal(409, "the server expects no bytes at this offset", "Offer the result again");
  }
  // An open file takes room even after another offer has replaced it.
  const auto allowance = std::make_shared<UploadAllowance>(ledger_, incoming, holding.attempt.client_id);
  allowance->resize(holding.attempt.offer.size);
  const bool wants_receipt = incoming.request.header(protocol::kReceiptHeader) == "1";
  const auto finish = [this, holding, writer, wants_receipt]() -> ServerReply {
    const std::uint64_t held = writer->close();
    const std::optional<protocol::Receipt> receipt =
        held == holding.attempt.offer.size ? collector_.collect_upload(holding, wants_receipt) : std::nullopt;
    return wants_receipt && receipt ? signed_receipt(*receipt)
                                    : ServerReply(200, kJson, protocol::offset_reply(held));
  };
  return net::BodyReceiver{[writer, finish](std::string_view bytes) {
                             return writer->write(bytes) ? std::nullopt : std::optional(finish());
                           },
                           finish, [writer, allowance] { writer->close(); }};
}

void WorkRoutes::sweep(WallTime now) {
  packer_.discard_all();
  uploads_.sweep(now);
  forget_strangers(site_.database.machines, now);
}

}  // namespace pleat::server
