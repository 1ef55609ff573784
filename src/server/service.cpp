#include "pleat/server/service.h"

#include "pleat/base/limits.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/crypto/hash.h"
#include "pleat/protocol/payload.h"
#include "pleat/server/collect.h"
#include "pleat/server/dispatch.h"

namespace pleat::server {
namespace {

using net::ServerReply;
using net::ServerRequest;
using protocol::ResultStatus;
using protocol::Verdict;

constexpr const char* kJson = "application/json";
constexpr const char* kText = "text/plain";
constexpr const char* kSecondsAfterFault = "10";

/// The message is at fault. A v8 client gives up its unit on any status but 503, so use this with care.
class Refused : public Error {
 public:
  Refused(int status, const std::string& reason) : Error("{}", reason), status(status) {}

  int status;
};

bool has_extensions(const ServerRequest& request) {
  return request.header(protocol::kExtensionsHeader) == protocol::kExtensionsVersion;
}

ServerReply refusal(int status, std::string_view reason, std::string_view remedy = "") {
  return {status, kJson, protocol::refusal_reply(reason, remedy)};
}

/// Lays a failure of `read` at the door of the message, unless it is the connection's or this machine's.
void reading_message(const std::function<void()>& read) {
  try {
    read();
  } catch (const net::ConnectionLost&) {
    throw;
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    throw Refused(400, error.what());
  }
}

protocol::Posted verify(Site& site, std::string_view body) {
  std::optional<protocol::Posted> posted;
  reading_message([&] { posted = protocol::read_posted(body, site.keyring.root()); });
  return *std::move(posted);
}

void require_length_within(const ServerRequest& request, std::uint64_t limit) {
  if (parse_number<std::uint64_t>(request.header("content-length")).value_or(0) > limit) {
    throw Refused(413, fmt::format("the message is larger than the limit of {}", format_size(limit)));
  }
}

protocol::Exchange read_exchange(Site& site, ServerRequest& request) {
  require_length_within(request, limits::kMessageBytes);
  std::string body;
  reading_message([&] { body = read_all(request.body, limits::kMessageBytes, "the message"); });
  return verify(site, body).exchange;
}

ServerReply post_assign(Site& site, ServerRequest& request) {
  const protocol::Exchange exchange = read_exchange(site, request);
  if (!exchange.assignment()) {
    return {200, kJson, assign(site, exchange, wall_now()).message()};
  }
  const protocol::Exchange issued = issue(site, exchange, wall_now());
  if (has_extensions(request)) {
    return {200, kJson, issued.message()};
  }
  auto body = std::make_unique<protocol::PayloadMessage>(issued.message(),
                                                         site.store.locate(download_key(issued.unit_id())));
  const std::uint64_t size = body->size();
  return {200, kJson, std::move(body), size};
}

ServerReply signed_receipt(Site& site, const protocol::Receipt& receipt) {
  return {200, kJson, protocol::receipt_reply(receipt, site.keyring.server_keys()->work)};
}

ServerReply verdict_reply(Site& site, const ServerRequest& request, ResultStatus status,
                          const protocol::Receipt& receipt) {
  if (has_extensions(request)) {
    return signed_receipt(site, receipt);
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

ServerReply post_results(Site& site, ServerRequest& request) {
  require_length_within(request, 2 * limits::kPayloadBytes);
  const Scratch scratch = site.store.scratch();
  OutputFile payload(scratch / "payload");
  protocol::PayloadSplitter splitter(payload, "the message");
  reading_message([&] {
    copy_stream(request.body, splitter);
    splitter.finish();
  });
  const auto [exchange, size] = verify(site, splitter.finish());
  if (!exchange.results()) {
    throw Refused(400, "the message has no results");
  }
  const ResultStatus status = exchange.results()->status;
  if (status != ResultStatus::kDumped && !splitter.has_payload()) {
    if (!size || !has_extensions(request)) {
      throw Refused(400, "the message has no data");
    }
    const auto outcome = collect_offer(site, exchange, *size, wall_now());
    if (const auto* held = std::get_if<std::uint64_t>(&outcome)) {
      return {200, kJson, protocol::offset_reply(*held)};
    }
    return signed_receipt(site, std::get<protocol::Receipt>(outcome));
  }
  if (status != ResultStatus::kDumped && crypto::sha256_file(payload.path()) != exchange.results()->sha256) {
    throw Unavailable("the result was damaged on its way: its SHA-256 is not the signed one",
                      "Send it again");
  }
  return verdict_reply(site, request, status, collect(site, exchange, payload.path(), wall_now()));
}

ServerReply post_unit(Site& site, ServerRequest& request) {
  const protocol::Exchange exchange = read_exchange(site, request);
  if (!exchange.work()) {
    throw Refused(400, "the message has no wu");
  }
  return signed_receipt(site, inquire(site, exchange, wall_now()));
}

Attempt attempt_named(Site& site, const std::string& id) {
  if (std::optional<Attempt> attempt = site.database.attempt(id)) {
    return *std::move(attempt);
  }
  throw Refused(404, "the server has no record of this unit");
}

ServerReply get_unit_data(Site& site, const ServerRequest& request, const Attempt& attempt) {
  if (attempt.closed || wall_now() > attempt.expires) {
    throw Refused(410, "the unit has been returned or has expired");
  }
  return net::file_reply(request, std::make_unique<InputFile>(site.store.locate(download_key(attempt.id))));
}

ServerReply put_unit_result(Site& site, ServerRequest& request, const Attempt& attempt) {
  constexpr std::string_view kOffset = "offset=";
  const auto offset = request.query.starts_with(kOffset)
                          ? parse_number<std::uint64_t>(request.query.substr(kOffset.size()))
                          : std::nullopt;
  if (!offset) {
    throw Refused(400, "the URL lacks ?offset=N");
  }
  const auto held =
      site.store.extend_upload(upload_key(attempt.id), attempt.upload_size, *offset, request.body);
  if (!held) {
    return refusal(409, "the server expects no bytes at this offset", "Offer the result again");
  }
  return {200, kJson, protocol::offset_reply(*held)};
}

/// Only what the database lists is served, so no path leads anywhere else.
std::optional<ServerReply> get_file(Site& site, const ServerRequest& request) {
  if (request.path == protocol::kRootPath) {
    return ServerReply(200, "application/x-pem-file", site.keyring.root().certificate().pem());
  }
  if (request.path == "/GPUs.txt" && fs::is_regular_file(site.folder / "GPUs.txt")) {
    return net::file_reply(request, std::make_unique<InputFile>(site.folder / "GPUs.txt"));
  }
  for (const CoreRecord& core : site.database.cores()) {
    const std::string path = "/" + core.key;
    if (request.path == path) {
      return net::file_reply(request, std::make_unique<InputFile>(site.store.locate(core.key)));
    }
    if (request.path == path + ".crt") {
      return ServerReply(200, kText, core.certificate);
    }
    if (request.path == path + ".sig") {
      return ServerReply(200, kText, to_base64(core.signature));
    }
  }
  return std::nullopt;
}

ServerReply route(Site& site, ServerRequest& request) {
  const std::vector<std::string> parts = split(request.path, "/");
  const bool about_unit = parts.size() == 4 && request.path.starts_with("/api/units/");
  if (request.method == "POST" && request.path == protocol::kAssignPath) {
    return post_assign(site, request);
  }
  if (request.method == "POST" && request.path == protocol::kResultsPath) {
    return post_results(site, request);
  }
  if (request.method == "POST" && request.path == protocol::kUnitPath) {
    return post_unit(site, request);
  }
  if (request.method == "PUT" && about_unit && parts[3] == "result") {
    return put_unit_result(site, request, attempt_named(site, parts[2]));
  }
  if (request.method == "GET" && about_unit && parts[3] == "data") {
    return get_unit_data(site, request, attempt_named(site, parts[2]));
  }
  if (std::optional<ServerReply> file = request.method == "GET" ? get_file(site, request) : std::nullopt) {
    return *std::move(file);
  }
  throw Refused(404, fmt::format("this Pleat server has nothing for {} {}", printable(request.method, 20),
                                 printable(request.path, 200)));
}

ServerReply route_or_refuse(Site& site, ServerRequest& request) {
  try {
    return route(site, request);
  } catch (const net::ConnectionLost&) {
    throw;
  } catch (const Refused& refused) {
    return refusal(refused.status, refused.what());
  } catch (const Unavailable& unavailable) {
    return refusal(503, unavailable.what(), unavailable.remedy);
  } catch (const std::exception& error) {
    // The cause may name this machine's files, so it goes only to the log.
    log::error("Cannot answer {} {}: {}", request.method, request.path, error.what());
    ServerReply reply = refusal(503, "the server has a fault of its own, such as a full disk",
                                "Wait; if it lasts, ask the project to read the server's log");
    reply.headers["Retry-After"] = kSecondsAfterFault;
    return reply;
  }
}

}  // namespace

ServerReply answer(Site& site, ServerRequest& request) {
  ServerReply reply = route_or_refuse(site, request);
  if (has_extensions(request)) {
    reply.headers[protocol::kExtensionsHeader] = protocol::kExtensionsVersion;
  }
  return reply;
}

}  // namespace pleat::server
