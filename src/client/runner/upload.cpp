// Returning a unit. A result is given up only on a signed receipt or, if the server never promised one, on a
// reply in v8's own form. Anything that a proxy or a passing fault could have produced means "try again".
#include "pleat/base/crypto/hash.h"
#include "pleat/base/files.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/client/runner/expiry.h"
#include "pleat/client/runner/lab_statements.h"
#include "pleat/client/runner/transfers.h"
#include "pleat/client/runner/unit_files.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/protocol/client.h"
#include "pleat/contracts/protocol/payload.h"

namespace pleat::runner {
namespace {

using engine::Delivery;
using engine::Fault;
using engine::Outcome;
using engine::Sent;
using protocol::ResultStatus;
using protocol::Verdict;

ResultStatus to_result_status(Delivery delivery) {
  switch (delivery) {
    case Delivery::kFinished:
      return ResultStatus::kOk;
    case Delivery::kFailed:
      return ResultStatus::kFailed;
    case Delivery::kHandedBack:
      return ResultStatus::kReturned;
    case Delivery::kDumped:
      break;
  }
  return ResultStatus::kDumped;
}

/// Records the result's hash once, and on every later try makes sure that the result still has it.
void seal(const DataDirectory& data, Ticket& ticket, Delivery delivery) {
  if (delivery == Delivery::kFailed && !ticket.delivery && !has_result(data, ticket.id())) {
    write_log_as_result(data, ticket.id());
  }
  std::string hash;
  if (delivery != Delivery::kDumped) {
    if (has_result(data, ticket.id())) {
      InputFile file(data.unit(ticket.id()) / coreapi::kResultFile, Links::kRefuse);
      hash = crypto::sha256(file);
    }
    if (hash.empty() || (ticket.delivery && ticket.result_sha256 != hash)) {
      remove_tree(data.unit(ticket.id()) / coreapi::kResultFile);
      ticket.delivery.reset();
      save_ticket(data, ticket);
      throw FailureError({Fault::kResultDamaged,
                          {"the result is missing or has changed on disk, so the core will write it again",
                           "Check the disk"}});
    }
  }
  ticket.result_sha256 = hash;
  if (std::exchange(ticket.delivery, delivery) != delivery) {
    try {
      save_ticket(data, ticket);
    } catch (const SystemError& error) {
      // Sending the result is the way to make room.
      if (!error.disk_full()) {
        throw;
      }
    }
  }
}

class Upload {
 public:
  Upload(const Link& link, const Ticket& ticket, const crypto::PrivateKey& key)
      : link_(link.carrying(ticket.offer.request())),
        ticket_(ticket),
        delivery_(*ticket.delivery),
        exchange_(
            protocol::sign_results(*ticket.work, {to_result_status(delivery_), ticket.result_sha256}, key)) {
    if (delivery_ != Delivery::kDumped) {
      size_ = open_result()->size();
    }
  }

  Sent to_work_server(const std::string& server) {
    log::info("{}Uploading {} to {}", link_.label, format_size(size_), server);
    return ticket_.extended ? resumably(server, offer(server)) : whole(server);
  }

  Sent to_collection_server(const std::string& server) {
    if (!exchange_.request().passkey.empty() && !net::is_confidential(server, link_.http)) {
      throw Error("Passing over collection server {}, which has no TLS to protect the passkey", server);
    }
    log::info("{}Trying to send results to collection server {}", link_.label, server);
    net::ClientReply reply = ticket_.extended ? offer(server) : net::ClientReply{};
    Sent sent = has_extensions(reply) ? resumably(server, std::move(reply)) : whole(server);
    // A collection server may simply not know the unit, so only the work server can refuse it. A plain v8 one
    // has no use for it after the deadline.
    if ((sent.outcome == Outcome::kExpired || sent.outcome == Outcome::kRejected) &&
        (ticket_.promises_receipts() || wall_now() < exchange_.deadline())) {
      throw Error("{} did not take the result: {}", server, sent.reason);
    }
    return sent;
  }

 private:
  std::unique_ptr<InputFile> open_result() const {
    return std::make_unique<InputFile>(link_.data.unit(ticket_.id()) / coreapi::kResultFile, Links::kRefuse);
  }

  Outcome finished_outcome() const {
    return ticket_.work && ticket_.work->work()->is_check ? Outcome::kChecked : Outcome::kCredited;
  }

  Sent accepted(double credit) const {
    const Outcome outcome = delivery_ == Delivery::kFinished ? finished_outcome()
                            : delivery_ == Delivery::kFailed ? Outcome::kFailed
                            : delivery_ == Delivery::kDumped ? Outcome::kDumped
                                                             : Outcome::kHandedBack;
    return {ticket_.id(), outcome, outcome == Outcome::kCredited ? credit : 0};
  }

  Sent conclude(const protocol::Receipt& receipt) const {
    if (receipt.verdict == Verdict::kAccepted) {
      return accepted(static_cast<double>(receipt.credit));
    }
    const Outcome outcome = receipt.verdict == Verdict::kDuplicate ? Outcome::kDuplicate
                            : receipt.verdict == Verdict::kExpired ? Outcome::kExpired
                                                                   : Outcome::kRejected;
    return {ticket_.id(), outcome, static_cast<double>(receipt.credit), printable(receipt.reason)};
  }

  /// For a reply that is no answer: throws, unless it comes from a plain v8 server and shows that it is too
  /// late. A Pleat server may still want a late result.
  Sent give_up_or_throw(const net::ClientReply& reply, const std::string& server) const {
    if (!ticket_.promises_receipts() && protocol::read_refusal(reply.body) &&
        confirms_expiry(reply, exchange_)) {
      return {ticket_.id(), Outcome::kExpired, 0, "the deadline has passed by the server's clock too"};
    }
    throw FailureError(refusal(reply, server, Fault::kNetwork));
  }

  net::ClientReply offer(const std::string& server) const {
    return link_.post(server + protocol::kResultsPath, delivery_ == Delivery::kDumped
                                                           ? exchange_.message()
                                                           : protocol::upload_offer(exchange_, size_));
  }

  net::ClientReply send_body(net::ClientRequest request, std::uint64_t skipped, std::uint64_t total) const {
    request.body_size = total - skipped;
    request.on_progress = [&](std::uint64_t sent, std::uint64_t) {
      link_.on_progress(skipped + sent, total);
    };
    return link_.call(std::move(request));
  }

  std::optional<protocol::Receipt> receipt_in(const net::ClientReply& reply) const {
    try {
      const auto answer = protocol::read_upload_reply(exchange_, reply.body, link_.lab.root, wall_now());
      const auto* receipt = std::get_if<protocol::Receipt>(&answer);
      return receipt != nullptr ? std::optional(*receipt) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  /// Sends what the server lacks, again and again for as long as each try gets further.
  Sent resumably(const std::string& server, net::ClientReply reply) const {
    std::optional<std::uint64_t> reached;
    engine::Failure failure{Fault::kNetwork, {server + " did not keep what was sent"}};
    while (is_answer(reply)) {
      const auto answer = protocol::read_upload_reply(exchange_, reply.body, link_.lab.root, wall_now());
      if (const auto* receipt = std::get_if<protocol::Receipt>(&answer)) {
        return conclude(*receipt);
      }
      const std::uint64_t offset = std::get<protocol::UploadOffset>(answer).bytes;
      if (offset <= reached || offset > size_ || delivery_ == Delivery::kDumped) {
        throw FailureError(failure);
      }
      reached = offset;
      const auto open_rest = [&] {
        std::unique_ptr<InputFile> file = open_result();
        file->seek(offset);
        return file;
      };
      try {
        reply = send_body({.method = "PUT",
                           .url = server + protocol::unit_result_path(ticket_.id(), offset),
                           .headers = {"Content-Type: application/octet-stream",
                                       fmt::format("{}: 1", protocol::kReceiptHeader)},
                           .open_body = open_rest},
                          offset, size_);
        if (!is_answer(reply)) {
          break;
        }
        if (const auto early = receipt_in(reply)) {
          return conclude(*early);
        }
      } catch (const net::NetworkError& error) {
        failure = to_failure(error);
      }
      reply = offer(server);
    }
    return give_up_or_throw(reply, server);
  }

  /// Plain v8: the payload goes inside the message, and the reply is not signed.
  Sent whole(const std::string& server) const {
    const std::string url = server + protocol::kResultsPath;
    net::ClientReply reply;
    if (delivery_ == Delivery::kDumped) {
      reply = link_.post(url, exchange_.message());
    } else {
      const auto open_message = [&] {
        return std::make_unique<protocol::PayloadMessage>(exchange_.message(), open_result(), size_);
      };
      reply = send_body({.method = "POST",
                         .url = url,
                         .headers = {"Content-Type: application/json"},
                         .open_body = open_message},
                        0, open_message()->size());
    }
    if (const std::optional<protocol::Receipt> receipt = receipt_in(reply)) {
      return conclude(*receipt);
    }
    const Sent said = is_answer(reply) ? read_plain_answer(reply, server) : read_plain_refusal(reply, server);
    const bool holds_work = delivery_ == Delivery::kFinished || delivery_ == Delivery::kHandedBack;
    return holds_work && ticket_.promises_receipts() ? confirmed(said, server) : said;
  }

  /// An unsigned verdict in place of the promised receipt means that something on the way strips the
  /// extensions. It may have made the verdict up too.
  Sent confirmed(const Sent& said, const std::string& server) const {
    const protocol::Receipt receipt = inquire(link_, ticket_, server);
    if (receipt.verdict == Verdict::kWanted) {
      throw FailureError(
          {Fault::kNetwork,
           {fmt::format("{} promised a signed receipt, but the answer ({}) has none, so the result is kept",
                        net::origin_of(server), said.reason.empty() ? "ok" : said.reason),
            fmt::format("Have any proxy on the way pass the header {}", protocol::kExtensionsHeader)}});
    }
    return receipt.verdict == Verdict::kDuplicate && said.outcome == finished_outcome() ? said
                                                                                        : conclude(receipt);
  }

  Sent read_plain_refusal(const net::ClientReply& reply, const std::string& server) const {
    const std::optional<protocol::Refusal> said = protocol::read_refusal(reply.body);
    const bool final = reply.status == 400 || reply.status == 406 || reply.status == 409 ||
                       reply.status == 410 || reply.status == 422;
    if (said && final && !ticket_.extended && server == protocol::work_server_url(*exchange_.assignment())) {
      return {ticket_.id(), Outcome::kRejected, 0, said->reason};
    }
    return give_up_or_throw(reply, server);
  }

  Sent read_plain_answer(const net::ClientReply& reply, const std::string& server) const {
    const std::optional<std::string> status = protocol::read_plain_upload_reply(reply.body);
    if (status == "ok" || delivery_ == Delivery::kDumped || (status && delivery_ == Delivery::kFailed)) {
      return accepted(static_cast<double>(
          protocol::estimate_credit(*exchange_.assignment(), wall_now() - exchange_.request().time)));
    }
    if (!status || ticket_.extended) {
      throw FailureError({Fault::kNetwork, {server + " answered without a verdict on the result"}});
    }
    return {ticket_.id(), Outcome::kRejected, 0,
            fmt::format("the server's status is '{}'", printable(*status, 80))};
  }

  Link link_;
  const Ticket& ticket_;
  Delivery delivery_;
  protocol::Exchange exchange_;
  std::uint64_t size_ = 0;
};

}  // namespace

Sent send_unit(const Link& link, const engine::UnitId& id, Delivery delivery, const crypto::PrivateKey& key) {
  Ticket ticket = load_ticket(link.data, id);
  if (!ticket.work) {
    return {id, Outcome::kWithdrawn};
  }
  seal(link.data, ticket, delivery);
  if (ticket.offer.request().client_id != key.public_key().id()) {
    throw FailureError({Fault::kHost,
                        {"the unit was fetched with another client key, so no server will take it",
                         "Restore " + link.lab.home.key().string() + " and restart, or dump the unit"}});
  }
  Upload upload(link, ticket, key);
  try {
    return upload.to_work_server(work_server(link, ticket));
  } catch (const Error&) {
    const bool is_result = delivery == Delivery::kFinished || delivery == Delivery::kFailed;
    for (const std::string& server : protocol::collection_server_urls(*ticket.work->work())) {
      try {
        if (is_result && !link.stop.stop_requested()) {
          return upload.to_collection_server(server);
        }
      } catch (const Error& error) {
        log::info("{}{}", link.label, error.what());
      }
    }
    throw;
  }
}

}  // namespace pleat::runner
