#include "pleat/server/api/service.h"

#include "pleat/base/crypto/hash.h"
#include "pleat/base/limits.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/contracts/protocol/payload.h"

#include "dispatch/dispatch.h"
#include "dispatch/recovery.h"
#include "management/uploaded_inputs.h"
#include "management_api.h"
#include "metrics.h"
#include "rate_limiter.h"
#include "results/collect.h"
#include "status_page.h"

namespace pleat::server {
namespace {

using net::ServerReply;
using net::ServerRequest;
using protocol::ResultStatus;
using protocol::Verdict;

constexpr int kRoundsPerSweep = 12;
constexpr const char* kJson = "application/json";
constexpr const char* kText = "text/plain";
constexpr std::chrono::seconds kWaitAfterFault{10};

/// The message is at fault. A v8 client gives up its unit on any status but 503, so use this with care.
class Refused : public Error {
 public:
  Refused(int status, const std::string& reason) : Error("{}", reason), status(status) {}

  int status;
};

bool has_extensions(const ServerRequest& request) {
  return request.header(protocol::kExtensionsHeader) == protocol::kExtensionsVersion;
}

ServerReply refusal(int status, std::string_view reason, std::string_view remedy = "",
                    std::optional<Duration> wait = {}) {
  ServerReply reply(status, kJson, protocol::refusal_reply(reason, remedy));
  if (wait) {
    reply.headers["Retry-After"] = std::to_string(std::chrono::ceil<std::chrono::seconds>(*wait).count());
  }
  return reply;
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

protocol::Posted verify(Keyring& keyring, std::string_view body) {
  std::optional<protocol::Posted> posted;
  reading_message([&] { posted = protocol::read_posted(body, keyring.root()); });
  return *std::move(posted);
}

void require_length_within(const ServerRequest& request, std::uint64_t limit) {
  if (parse_number<std::uint64_t>(request.header("content-length")).value_or(0) > limit) {
    throw Refused(413, fmt::format("the message is larger than the limit of {}", format_size(limit)));
  }
}

protocol::Exchange read_exchange(Keyring& keyring, ServerRequest& request) {
  require_length_within(request, limits::kMessageBytes);
  std::string body;
  reading_message([&] { body = read_all(request.body, limits::kMessageBytes, "the message"); });
  return verify(keyring, body).exchange;
}

ServerReply post_assign(Keyring& keyring, Dispatcher& dispatcher, UnitPacker& packer,
                        ServerRequest& request) {
  const protocol::Exchange exchange = read_exchange(keyring, request);
  if (!exchange.assignment()) {
    return {200, kJson, dispatcher.assign(exchange, *keyring.server_keys(), wall_now()).message()};
  }
  const Issued issued = dispatcher.issue(exchange, *keyring.server_keys(), wall_now());
  if (has_extensions(request)) {
    return {200, kJson, issued.exchange.message()};
  }
  const std::optional<Content> payload = packer.open(issued.attempt);
  if (!payload) {
    throw Unavailable("the unit has changed since it was packed", "Ask for a new assignment");
  }
  auto body = std::make_unique<protocol::PayloadMessage>(
      issued.exchange.message(), std::make_unique<ContentReader>(*payload), issued.attempt.size);
  const std::uint64_t size = body->size();
  return {200, kJson, std::move(body), size};
}

ServerReply signed_receipt(Keyring& keyring, const protocol::Receipt& receipt) {
  return {200, kJson, protocol::receipt_reply(receipt, keyring.server_keys()->work)};
}

ServerReply verdict_reply(Keyring& keyring, const ServerRequest& request, ResultStatus status,
                          const protocol::Receipt& receipt) {
  if (has_extensions(request)) {
    return signed_receipt(keyring, receipt);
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

ServerReply post_results(Keyring& keyring, Collector& collector, const fs::path& spill,
                         ServerRequest& request) {
  require_length_within(request, 2 * limits::kPayloadBytes);
  ContentWriter received(spill);
  protocol::PayloadSplitter splitter(received, "the message");
  reading_message([&] {
    copy_stream(request.body, splitter);
    splitter.finish();
  });
  const auto [exchange, size] = verify(keyring, splitter.finish());
  if (!exchange.results()) {
    throw Refused(400, "the message has no results");
  }
  const ResultStatus status = exchange.results()->status;
  if (status != ResultStatus::kDumped && !splitter.has_payload()) {
    if (!size || !has_extensions(request)) {
      throw Refused(400, "the message has no data");
    }
    const auto outcome = collector.collect_offer(exchange, *size, wall_now());
    if (const auto* held = std::get_if<std::uint64_t>(&outcome)) {
      return {200, kJson, protocol::offset_reply(*held)};
    }
    return signed_receipt(keyring, std::get<protocol::Receipt>(outcome));
  }
  const Content payload = received.finish();
  if (ContentReader bytes(payload);
      status != ResultStatus::kDumped && crypto::sha256(bytes) != exchange.results()->sha256) {
    throw Unavailable("the result was damaged on its way: its SHA-256 is not the signed one",
                      "Send it again");
  }
  return verdict_reply(keyring, request, status, collector.collect(exchange, payload, wall_now()));
}

ServerReply post_unit(Keyring& keyring, Collector& collector, ServerRequest& request) {
  const protocol::Exchange exchange = read_exchange(keyring, request);
  if (!exchange.work()) {
    throw Refused(400, "the message has no wu");
  }
  return signed_receipt(keyring, collector.inquire(exchange, wall_now()));
}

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

ServerReply get_unit_data(UnitPacker& packer, const ServerRequest& request, const Attempt& attempt) {
  if (attempt.closed || wall_now() > attempt.expires) {
    throw Refused(410, "the unit has been returned or has expired");
  }
  const std::optional<Content> payload = packer.open(attempt);
  if (!payload) {
    throw Refused(410, "the unit has changed since it was packed");
  }
  return net::content_reply(request, *payload);
}

ServerReply put_unit_result(Keyring& keyring, Collector& collector, ServerRequest& request,
                            const Holding& holding) {
  constexpr std::string_view kOffset = "offset=";
  const auto offset = request.query.starts_with(kOffset)
                          ? parse_number<std::uint64_t>(request.query.substr(kOffset.size()))
                          : std::nullopt;
  if (!offset) {
    throw Refused(400, "the URL lacks ?offset=N");
  }
  const bool wants_receipt = request.header(protocol::kReceiptHeader) == "1";
  const auto [held, receipt] = collector.collect_bytes(holding, *offset, request.body, wants_receipt);
  if (wants_receipt && receipt) {
    return signed_receipt(keyring, *receipt);
  }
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
  const std::shared_ptr<const Catalog> catalog = site.database.catalog.current();
  for (const CoreRecord& core : catalog->cores) {
    const std::string path = "/" + core.key;
    if (request.path == path) {
      return net::file_reply(request, std::make_unique<InputFile>(site.store.fetch_and_keep(core.key)));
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

enum class Route { kAssign, kResults, kUnit, kUpload, kDownload, kPage, kMetrics, kFile, kLab, kManagement };
constexpr EnumNames<Route, 10> kRouteNames{
    {"assign", "results", "unit", "upload", "download", "page", "metrics", "file", "lab", "management"}};

Route route_of(const ServerRequest& request) {
  const std::string& path = request.path;
  const std::vector<std::string> parts = split(path, "/");
  const bool about_unit = parts.size() == 4 && path.starts_with("/api/units/");
  if (path.starts_with(fmt::format("{}/", kApiPrefix))) {
    return Route::kManagement;
  }
  if (request.method == "POST") {
    return path == protocol::kAssignPath    ? Route::kAssign
           : path == protocol::kResultsPath ? Route::kResults
           : path == protocol::kUnitPath    ? Route::kUnit
                                            : Route::kFile;
  }
  if (request.method == "GET") {
    return about_unit && parts[3] == "data" ? Route::kDownload
           : path == "/"                    ? Route::kPage
           : path == protocol::kLabPath     ? Route::kLab
           : path == "/metrics"             ? Route::kMetrics
                                            : Route::kFile;
  }
  return request.method == "PUT" && about_unit && parts[3] == "result" ? Route::kUpload : Route::kFile;
}

/// A proxy appends the address that it saw; what comes before that is the client's own claim.
std::string sender_of(const ServerRequest& request, bool trust_proxy) {
  const std::vector<std::string> forwarded = split(request.header("x-forwarded-for"), ", ");
  return !forwarded.empty() && (trust_proxy || is_from_loopback(request)) ? forwarded.back() : request.peer;
}

/// A lab that shows no page gives no ranks either.
ServerReply lab_reply(OverviewCache& cache, const ServiceOptions& options, const ServerRequest& request) {
  protocol::LabNews news{options.lab_title, options.client_version};
  if (options.status_page && !request.query.empty()) {
    const std::shared_ptr<const Overview> overview = cache.get();
    news.user = overview->users.rank_of(name_in_query(request.query, "user"));
    news.team = overview->teams.rank_of(name_in_query(request.query, "team"));
  }
  return {200, kJson, protocol::lab_news_reply(news)};
}

ServerReply page_reply(const Overview& overview, const ServiceOptions& options,
                       const ServerRequest& request) {
  ServerReply reply(200, "text/html; charset=utf-8",
                    status_page(overview, options.lab_title, name_in_query(request.query, "find")));
  reply.headers["Content-Security-Policy"] = "default-src 'none'; style-src 'unsafe-inline'";
  reply.headers["X-Content-Type-Options"] = "nosniff";
  return reply;
}

void keep_certificates(Keyring& keyring, const PayloadStore& store) {
  if (!keyring.renewal_is_due(wall_now())) {
    return;
  }
  // Other processes on this folder have the same thought at the same time.
  const io::FileLock lock = store.lock("renewal");
  if (keyring.renewal_is_due(wall_now()) && !keyring.renew_alike(wall_now())) {
    log::warning(
        "The certificates end on {}. Run pleat-server renew where the root's key is, and copy "
        "keys/servers.pem here",
        format_iso(keyring.server_keys()->not_after));
  } else {
    log::info("Renewed the certificates until {}", format_iso(keyring.server_keys()->not_after));
  }
}

}  // namespace

struct Service::State {
  Site& site;
  ServiceOptions options;
  RateLimiter limiter{options.requests_per_second};
  UnitPacker packer{site.database, site.store, site.runs};
  Uploads uploads{site.database.attempts, site.database.upload_parts, site.store};
  Dispatcher dispatcher{site.database, site.store, site.runs, packer, options.units_per_host};
  Collector collector{site.database, site.keyring, site.store, site.runs, packer, uploads};
  OverviewCache overview{site.backends.location(site.folder), site.keyring};
  ManagementApi management{site, options.find_gpus, options.trust_proxy};
  RequestMetrics metrics;

  ServerReply follow(Route route, ServerRequest& request) {
    switch (route) {
      case Route::kAssign:
        return post_assign(site.keyring, dispatcher, packer, request);
      case Route::kResults:
        return post_results(site.keyring, collector, site.store.cache(), request);
      case Route::kUnit:
        return post_unit(site.keyring, collector, request);
      case Route::kUpload:
        return put_unit_result(site.keyring, collector, request,
                               known(site.database.attempts.holding(unit_id_in(request))));
      case Route::kDownload:
        return get_unit_data(packer, request, known(site.database.attempts.find(unit_id_in(request))));
      case Route::kMetrics:
        return {200, "text/plain; version=0.0.4", project_metrics(*overview.get()) + metrics.text()};
      case Route::kLab:
        return lab_reply(overview, options, request);
      case Route::kPage:
        if (options.status_page) {
          return page_reply(*overview.get(), options, request);
        }
        break;
      case Route::kManagement:
        if (std::optional<ServerReply> reply = management.answer(request)) {
          return *std::move(reply);
        }
        throw Refused(404,
                      "this lab's API is off. It is on once a token is made, with pleat-server add-token");
      case Route::kFile:
        if (std::optional<ServerReply> file =
                request.method == "GET" ? get_file(site, request) : std::nullopt) {
          return *std::move(file);
        }
        break;
    }
    throw Refused(404, fmt::format("this Pleat server has nothing for {} {}", printable(request.method, 20),
                                   printable(request.path, 200)));
  }

  /// Nothing unless the sender has asked too often. A token's holder is never held back.
  std::optional<ServerReply> hold_back(Route route, const ServerRequest& request) {
    const std::optional<Duration> wait =
        route == Route::kManagement && management.token_of(request)
            ? std::nullopt
            : limiter.hold_back(sender_of(request, options.trust_proxy), mono_now());
    if (!wait) {
      return std::nullopt;
    }
    // A v8 client gives up its unit on any status but 503.
    const bool may_be_v8 = !has_extensions(request) && route != Route::kPage && route != Route::kMetrics &&
                           route != Route::kManagement;
    return refusal(may_be_v8 ? 503 : 429,
                   fmt::format("too many requests from this address: the limit is {} a second",
                               options.requests_per_second),
                   "Wait, or ask the lab to raise --rate-limit", wait);
  }

  ServerReply follow_or_refuse(Route route, ServerRequest& request) {
    try {
      std::optional<ServerReply> held = hold_back(route, request);
      return held ? *std::move(held) : follow(route, request);
    } catch (const net::ConnectionLost&) {
      throw;
    } catch (const Refused& refused) {
      return refusal(refused.status, refused.what());
    } catch (const Unavailable& unavailable) {
      return refusal(503, unavailable.what(), unavailable.remedy, unavailable.wait);
    } catch (const std::exception& error) {
      // The cause may name this machine's files, so it goes only to the log.
      log::error("Cannot answer {} {}: {}", request.method, request.path, error.what());
      return refusal(503, "the server has a fault of its own, such as a full disk",
                     "Wait; if it lasts, ask the lab to read the server's log", kWaitAfterFault);
    }
  }
};

Service::Service(Site& site, const ServiceOptions& options) : state_(new State{site, options}) {}

Service::~Service() = default;

void Service::keep_house(int round) {
  const auto attempt = [](const char* what, const std::function<void()>& chore) {
    try {
      chore();
    } catch (const std::exception& error) {
      log::error("Cannot {}: {}", what, error.what());
    }
  };
  Site& site = state_->site;
  attempt("look for units that were never sent", [&] { drop_abandoned_claims(site.database, wall_now()); });
  attempt("look for times that lie in the future",
          [&] { undo_clock_lead(site.database, *site.keyring.server_keys(), wall_now()); });
  if (round % kRoundsPerSweep == 0) {
    attempt("renew the certificates", [&] { keep_certificates(site.keyring, site.store); });
    attempt("remove old files", [&] {
      site.store.sweep_scratch();
      state_->packer.discard_all();
      state_->uploads.sweep(wall_now());
      sweep_pieces(site.database.pieces, site.store, wall_now());
    });
  }
}

ServerReply Service::answer(ServerRequest& request) {
  const auto start = std::chrono::steady_clock::now();
  const Route route = route_of(request);
  ServerReply reply = state_->follow_or_refuse(route, request);
  if (has_extensions(request)) {
    reply.headers[protocol::kExtensionsHeader] = protocol::kExtensionsVersion;
  }
  state_->metrics.record(std::string(kRouteNames.of(route)), reply.status,
                         std::chrono::steady_clock::now() - start);
  return reply;
}

}  // namespace pleat::server
