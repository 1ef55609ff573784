#include "connection.h"

#include <algorithm>
#include <utility>

#include "pleat/base/archive/compression.h"
#include "pleat/base/json.h"
#include "pleat/base/limits.h"
#include "pleat/base/log.h"
#include "pleat/base/stream.h"
#include "pleat/client/web/metrics.h"
#include "pleat/system/net/listening.h"

#include "assets.h"

namespace pleat::web {
namespace {

using control::Rights;

constexpr std::uint32_t kMaxHeadBytes = 16 << 10;
constexpr std::size_t kBehindBytes = 256 << 10;
/// For a request, for a reply to be read, and for a password to be typed.
constexpr Duration kPatience = std::chrono::seconds(60);
constexpr std::uint16_t kPolicyViolation = 1008;
/// The same as /api/dashboard, but a client that could only watch is asked for the password.
constexpr std::string_view kSignInSocket = "/api/dashboard/sign-in";

bool is_dashboard_socket(const std::string& path) {
  return path == "/api/dashboard" || path == kSignInSocket;
}

/// lufah adds a group's name.
bool is_v8_socket(const std::string& path) {
  return path == "/api/websocket" || path.starts_with("/api/websocket/");
}

/// The page may load nothing but our own files, and may not turn text into markup or code.
std::string content_policy(std::string_view host) {
  return fmt::format(
      "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src ws://{0} "
      "wss://{0} 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
      "require-trusted-types-for 'script'",
      host);
}

}  // namespace

Connection::Connection(Service& service, OsHandle socket, std::function<void()> on_end)
    : service_(service),
      peer_(control::identify_peer(net::peer_of(socket), socket)),
      deadline_(mono_now() + kPatience),
      stream_(
          service.loop, std::move(socket), [this](std::string_view bytes) { receive(bytes); },
          std::move(on_end)) {}

void Connection::receive(std::string_view bytes) {
  try {
    if (!request_) {
      unread_ += bytes;
      request_ = net::take_request_head(unread_, kMaxHeadBytes);
      if (request_) {
        answer();
      }
    } else if (websocket_) {
      websocket_->add(bytes);
    }
    while (const auto message = websocket_ && !is_ending_ ? websocket_->next() : std::nullopt) {
      take(*message);
    }
  } catch (const std::runtime_error& error) {
    log::debug("A web connection from {} ended: {}", peer_.address, error.what());
    websocket_ ? end() : reply_text(request_ ? 500 : 400, error.what());
  }
}

void Connection::answer() {
  const std::string& path = request_->path;
  if (const std::optional<Refusal> refusal = admit()) {
    reply_text(refusal->status, refusal->text);
  } else if (request_->method != "GET" && request_->method != "HEAD") {
    reply_text(405, "Only GET and HEAD are served", {{"Allow", "GET, HEAD"}});
  } else if (rights_ == Rights::kStranger && (path == "/metrics" || is_v8_socket(path))) {
    reply_text(401, "Give Pleat's password, with any user name",
               {{"WWW-Authenticate", "Basic realm=\"Pleat\""}});
  } else if (is_dashboard_socket(path) || is_v8_socket(path)) {
    upgrade();
  } else if (path == "/metrics") {
    reply(200, {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}},
          metrics_text(service_.sources.backend.status(), service_.sources.recorder.counters(),
                       net::traffic()));
  } else if (path == "/healthz") {
    const bool healthy = is_healthy(service_.sources.backend.status());
    reply_text(healthy ? 200 : 503, healthy ? "ok" : "No slot can fold; pleatctl status says why");
  } else {
    reply_with_page();
  }
}

std::optional<Refusal> Connection::admit() {
  rights_ = rights_of(service_.gate, peer_, *request_);
  if (rights_ == Rights::kNone) {
    return Refusal{403, fmt::format("Pleat does not serve {}. Another machine, or a proxy, must be listed in "
                                    "allow, and a password must be set",
                                    peer_.address)};
  }
  // First, so that another site's page cannot try passwords.
  if (std::optional<Refusal> refusal = check_site(*request_, service_.sites)) {
    return refusal;
  }
  if (const std::optional<std::string> password = password_in(*request_);
      password && service_.gate.has_password() && try_password(*password).retry_at) {
    return Refusal{429, "Too soon after a wrong password. Try again in a few seconds"};
  }
  return std::nullopt;
}

control::PasswordVerdict Connection::try_password(std::string_view password) {
  const control::PasswordVerdict verdict = service_.gate.try_password(peer_.address, password, mono_now());
  if (verdict.accepted) {
    rights_ = Rights::kAuthenticated;
    password_generation_ = service_.gate.password_generation();
  } else if (!verdict.retry_at) {
    service_.warnings.warn(
        fmt::format("A wrong password came from {} on the dashboard's port. If it was not you, narrow allow",
                    peer_.address));
  }
  return verdict;
}

void Connection::require_password(std::string_view password) {
  const control::PasswordVerdict verdict = service_.gate.try_password(peer_.address, password, mono_now());
  if (!verdict.accepted) {
    throw Error("{}", verdict.retry_at ? "it is too soon after a wrong password; try again in a few seconds"
                                       : "that is not the present password, so nothing was changed");
  }
}

void Connection::say_if_shut_out() {
  if (const std::optional<std::string> why = why_shut_out(service_.gate, service_.enabled, peer_, *request_);
      why && is_dashboard_socket(request_->path) && !is_ending_) {
    websocket_->send(dump_json(Json::array({"shut-out", *why})));
  }
}

std::optional<std::string> Connection::lockout_under(const config::Settings& settings) const {
  control::Gate gate;
  gate.configure(settings.access);
  if (std::optional<std::string> why = why_shut_out(gate, settings.web.enabled, peer_, *request_)) {
    return why;
  }
  const control::Peer local{.address = "127.0.0.1", .is_own = true};
  if (gate.rights_of(local) == Rights::kNone && service_.gate.rights_of(local) != Rights::kNone) {
    return "The option allow leaves out 127.0.0.1, so the machine's own browser and monitors are turned away";
  }
  const config::Settings present = config::to_settings(service_.sources.backend.options().config());
  for (const config::ListenAddress& address : present.web.addresses) {
    if (std::ranges::count(settings.web.addresses, address) == 0) {
      return fmt::format(
          "The dashboard is no longer at {}. To bring it back, run pleatctl set http-addresses on that "
          "machine",
          to_string(address));
    }
  }
  return std::nullopt;
}

bool Connection::is_still_allowed() {
  const Rights now = rights_of(service_.gate, peer_, *request_);
  return service_.enabled && !check_site(*request_, service_.sites) &&
         (rights_ == Rights::kAuthenticated
              ? now != Rights::kNone && password_generation_ == service_.gate.password_generation()
              : now == rights_);
}

bool Connection::has_lapsed(MonoTime now) {
  if (websocket_ && !is_still_allowed()) {
    say_if_shut_out();
    return true;
  }
  return (!session_ || is_ending_) && now >= deadline_;
}

void Connection::reply(int status, net::Headers headers, std::string_view body) {
  headers.insert({{"Connection", "close"},
                  {"Cache-Control", "no-cache"},
                  {"Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'"},
                  {"Cross-Origin-Resource-Policy", "same-origin"},
                  {"Referrer-Policy", "no-referrer"},
                  {"X-Content-Type-Options", "nosniff"}});
  if (status != 304) {
    headers["Content-Length"] = std::to_string(body.size());
  }
  stream_.send(net::reply_head(status, headers).append(request_ && request_->method == "HEAD" ? "" : body));
  end();
}

void Connection::reply_text(int status, const std::string& text, net::Headers headers) {
  headers["Content-Type"] = "text/plain; charset=utf-8";
  reply(status, std::move(headers), text + "\n");
}

void Connection::reply_with_page() {
  const std::string path = request_->path == "/" ? "/index.html" : request_->path;
  const auto asset = std::ranges::find(assets(), path, &Asset::path);
  if (asset == assets().end()) {
    reply_text(404, "There is no such page");
    return;
  }
  net::Headers headers{{"Content-Type", std::string(asset->type)},
                       {"Content-Security-Policy", content_policy(request_->header("host"))},
                       {"ETag", fmt::format("W/\"{}\"", asset->tag)},
                       {"Vary", "Accept-Encoding"}};
  if (request_->header("if-none-match") == headers["ETag"]) {
    reply(304, headers, "");
  } else if (request_->header("accept-encoding").find("gzip") != std::string::npos) {
    headers["Content-Encoding"] = "gzip";
    reply(200, headers, asset->gzipped);
  } else {
    StringSource gzipped{std::string(asset->gzipped)};
    archive::Decompressor plain(gzipped, archive::Compression::kGzip, path);
    reply(200, headers, read_all(plain, limits::kMiB, path));
  }
}

void Connection::upgrade() {
  websocket_.emplace(limits::kMessageBytes, [this](std::string_view bytes) { stream_.send(bytes); });
  if (!websocket_->accept(*request_)) {
    websocket_.reset();
    reply_text(426, "This address takes only a WebSocket",
               {{"Upgrade", "websocket"}, {"Sec-WebSocket-Version", "13"}});
    return;
  }
  websocket_->add(std::exchange(unread_, {}));
  // A page cannot set a WebSocket's headers, nor read a refusal, so the dashboard sends the password as a
  // message.
  const bool signs_in =
      request_->path == kSignInSocket && rights_ < Rights::kOperator && service_.gate.has_password();
  rights_ == Rights::kStranger || signs_in ? websocket_->send("\"locked\"") : start_session();
}

void Connection::start_session() {
  Client client{rights_,
                fmt::format("http://{}/", request_->header("host")),
                [this](std::string_view message) { websocket_->send(message); },
                [this] { return stream_.unsent() > kBehindBytes; },
                [this](const std::string& text) { service_.warnings.warn(text); },
                is_from_owner(peer_, *request_),
                [this](std::string_view password) { require_password(password); },
                [this](const config::Settings& settings) { return lockout_under(settings); }};
  session_ = is_dashboard_socket(request_->path) ? make_dashboard_session(service_.sources, std::move(client))
                                                 : make_v8_session(service_.sources, std::move(client));
  session_->update(service_.sources.backend.status(), mono_now());
}

void Connection::take(const std::string& message) {
  if (!is_still_allowed()) {
    say_if_shut_out();
    websocket_->close(kPolicyViolation);
    end();
  } else if (session_) {
    session_->receive(message);
    service_.changed();
  } else if (const control::PasswordVerdict verdict = try_password(message); verdict.accepted) {
    start_session();
  } else {
    websocket_->send(verdict.retry_at ? "\"too-soon\"" : "\"wrong\"");
  }
}

bool Connection::update(const engine::Status& status, MonoTime now) {
  return session_ && !is_ending_ && session_->update(status, now);
}

void Connection::end() {
  is_ending_ = true;
  deadline_ = mono_now() + kPatience;
  stream_.finish();
}

}  // namespace pleat::web
