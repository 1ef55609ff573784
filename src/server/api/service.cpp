#include "pleat/server/api/service.h"

#include "pleat/base/log.h"
#include "pleat/base/log_context.h"
#include "pleat/base/text.h"

#include "dispatch/contact.h"
#include "file_routes.h"
#include "health.h"
#include "housekeeping.h"
#include "management_api.h"
#include "metrics.h"
#include "rate_limiter.h"
#include "status_page.h"

namespace pleat::server {
namespace {

using net::Answer;
using net::ServerReply;
using net::ServerRequest;

constexpr std::chrono::seconds kWaitAfterFault{10};
/// Reasons that begin alike are one topic, whatever numbers follow.
constexpr std::size_t kTopicLength = 24;

enum class Route {
  kAssign,
  kResults,
  kUnit,
  kUpload,
  kDownload,
  kPage,
  kMetrics,
  kFile,
  kLab,
  kManagement,
  kHealth,
  kStatus
};
constexpr EnumNames<Route, 12> kRouteNames{{"assign", "results", "unit", "upload", "download", "page",
                                            "metrics", "file", "lab", "management", "health", "status"}};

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
           : path == "/metrics"             ? Route::kMetrics
           : path == protocol::kLabPath     ? Route::kLab
           : path == "/healthz"             ? Route::kHealth
           : path == "/status.json"         ? Route::kStatus
                                            : Route::kFile;
  }
  return request.method == "PUT" && about_unit && parts[3] == "result" ? Route::kUpload : Route::kFile;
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

struct Visit : Incoming {
  using Incoming::Incoming;

  Route route = route_of(request);
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

}  // namespace

struct Service::State {
  Site& site;
  std::shared_ptr<const ServiceOptions> latest_options;
  std::mutex options_mutex;
  RateLimiter limiter;
  WorkRoutes work{site};
  OverviewCache overview{site.backends.location(site.folder), site.keyring};
  ManagementApi management{site};
  RequestMetrics metrics;
  std::shared_ptr<net::ConnectionCounts> connections = std::make_shared<net::ConnectionCounts>();
  log::Throttle refusals{std::chrono::minutes(10), 1000};

  std::shared_ptr<const ServiceOptions> options() {
    const std::lock_guard lock(options_mutex);
    return latest_options;
  }

  Answer follow(Visit& visit) {
    const ServerRequest& request = visit.request;
    switch (visit.route) {
      case Route::kAssign:
        return work.post_assign(visit);
      case Route::kResults:
        return work.post_results(visit);
      case Route::kUnit:
        return work.post_unit(visit);
      case Route::kUpload:
        return work.put_unit_result(visit);
      case Route::kDownload:
        return work.get_unit_data(visit);
      case Route::kMetrics:
        return ServerReply(200, "text/plain; version=0.0.4",
                           project_metrics(*overview.get()) +
                               process_metrics(site.folder, *visit.options, *connections) + metrics.text());
      case Route::kHealth:
        return health_reply(site, *visit.options, wall_now());
      case Route::kLab:
        return lab_reply(overview, *visit.options, request);
      case Route::kPage:
      case Route::kStatus:
        if (visit.options->status_page) {
          return visit.route == Route::kPage ? page_reply(*overview.get(), *visit.options, request)
                                             : status_reply(*overview.get());
        }
        break;
      case Route::kManagement:
        if (std::optional<Answer> answer = management.answer(visit)) {
          return *std::move(answer);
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
    return refusal(404, fmt::format("this Pleat server has nothing for {} {}", printable(request.method, 20),
                                    printable(request.path, 200)));
  }

  ServerReply refuse(const Visit& visit, int status, const std::string& reason, std::string_view remedy = "",
                     std::optional<Duration> wait = {}) {
    if (refusals.admits(visit.label + reason.substr(0, kTopicLength))) {
      log::info("Refused with {}: {}", status, reason);
    }
    return refusal(status, reason, remedy, wait);
  }

  /// Nothing unless the sender has asked too often. A token's holder is never held back.
  std::optional<ServerReply> hold_back(const Visit& visit) {
    const int rate = visit.options->requests_per_second;
    const std::optional<Duration> wait =
        visit.route == Route::kManagement && management.token_of(visit.request)
            ? std::nullopt
            : limiter.hold_back(visit.network, rate, mono_now());
    if (!wait) {
      return std::nullopt;
    }
    // A v8 client gives up its unit on any status but 503.
    const bool may_be_v8 =
        !visit.has_extensions() && (visit.route <= Route::kDownload || visit.route == Route::kFile);
    return refuse(visit, may_be_v8 ? 503 : 429,
                  fmt::format("too many requests from this address: the limit is {} a second", rate),
                  "Wait, or ask the lab to raise --rate-limit", wait);
  }

  /// Does one step of a request, and turns what it throws into a reply.
  template <typename Result>
  Result guarded(const Visit& visit, const std::function<Result()>& step) {
    const log::Prefix prefix(visit.label);
    try {
      return step();
    } catch (const Refused& refused) {
      return refuse(visit, refused.status, refused.what());
    } catch (const SharedKey& shared) {
      ServerReply reply = refuse(visit, 503, shared.what(), shared.remedy);
      reply.headers[protocol::kSharedKeyHeader] = "1";
      return reply;
    } catch (const Unavailable& unavailable) {
      return refuse(visit, 503, unavailable.what(), unavailable.remedy, unavailable.wait);
    } catch (const std::exception& error) {
      // The cause may name this machine's files, so it goes only to the log.
      log::error("Cannot answer {} {}: {}", visit.request.method, visit.request.path, error.what());
      return refusal(503, "the server has a fault of its own, such as a full disk",
                     "Wait; if it lasts, ask the lab to read the server's log", kWaitAfterFault);
    }
  }

  ServerReply conclude(const Visit& visit, ServerReply reply) {
    if (visit.has_extensions()) {
      reply.headers[protocol::kExtensionsHeader] = protocol::kExtensionsVersion;
    }
    metrics.record(std::string(kRouteNames.of(visit.route)), reply.status,
                   std::chrono::steady_clock::now() - visit.start);
    return reply;
  }

  net::BodyReceiver guarded(const std::shared_ptr<Visit>& visit, net::BodyReceiver receiver) {
    return {[this, visit, take = std::move(receiver.take)](std::string_view bytes) {
              auto early = guarded<std::optional<ServerReply>>(*visit, [&] { return take(bytes); });
              return early ? std::optional(conclude(*visit, *std::move(early))) : std::nullopt;
            },
            [this, visit, finish = std::move(receiver.finish)] {
              return conclude(*visit, guarded<ServerReply>(*visit, finish));
            },
            std::move(receiver.cut_short)};
  }
};

Service::Service(Site& site, const ServiceOptions& options)
    : state_(new State{site, std::make_shared<const ServiceOptions>(options)}) {}

Service::~Service() = default;

void Service::reconfigure(const ServiceOptions& options) {
  const std::lock_guard lock(state_->options_mutex);
  state_->latest_options = std::make_shared<const ServiceOptions>(options);
}

std::shared_ptr<net::ConnectionCounts> Service::connection_counts() const {
  return state_->connections;
}

void Service::keep_house(int round) {
  do_chores(state_->site, state_->work, round);
}

Answer Service::answer(const ServerRequest& request) {
  const auto visit = std::make_shared<Visit>(request, state_->options());
  auto answer = state_->guarded<Answer>(*visit, [&] {
    std::optional<ServerReply> held = state_->hold_back(*visit);
    return held ? Answer(*std::move(held)) : state_->follow(*visit);
  });
  if (auto* reply = std::get_if<ServerReply>(&answer)) {
    return state_->conclude(*visit, std::move(*reply));
  }
  return state_->guarded(visit, std::get<net::BodyReceiver>(std::move(answer)));
}

}  // namespace pleat::server
