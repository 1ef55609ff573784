#include "pleat/client/web/server.h"

#include <algorithm>
#include <utility>

#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/client/config/web.h"
#include "pleat/system/net/listening.h"

#include "connection.h"

namespace pleat::web {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxConnections = 64;
/// For a session that has frames left to send.
constexpr Duration kSoon = 50ms;
/// Sessions are not told of each step of the engine: a rig takes dozens a second.
constexpr Duration kRegularly = 1s;

/// An address that a browser on this machine can open.
std::string url_of(config::ListenAddress address) {
  if (address.address == "0.0.0.0" || address.address == "::") {
    address.address = "127.0.0.1";
  }
  return fmt::format("http://{}/", to_string(address));
}

}  // namespace

Server::Server(io::EventLoop& loop, io::Workers& workers, Sources sources, Recorder& recorder)
    : service_{loop, std::move(sources), {loop, workers}, {}, false, [this] { update_within(0ms); }},
      recorder_(recorder),
      timer_(loop, [this] { update(); }) {}

Server::~Server() = default;

void Server::configure(const config::Settings& settings) {
  const std::string name = to_lower(service_.sources.host_name);
  service_.gate.configure(settings.access);
  service_.enabled = settings.web.enabled;
  service_.sites = {settings.web.allowed_hosts, settings.web.allowed_origins};
  service_.sites.hosts.push_back(name);
  service_.sites.hosts.push_back(name.substr(0, name.find('.')) + ".local");

  const auto wanted = service_.enabled ? settings.web.addresses : std::vector<config::ListenAddress>();
  std::erase_if(listeners_, [&](const auto& entry) { return std::ranges::count(wanted, entry.first) == 0; });
  for (const config::ListenAddress& address : wanted) {
    listeners_.try_emplace(address);
  }
  open_listeners();
}

void Server::open_listeners() {
  next_try_ = mono_now() + 1min;
  for (auto& [wanted, listener] : listeners_) {
    if (listener.acceptor) {
      continue;
    }
    config::ListenAddress address = wanted;
    const std::string spelling = to_string(wanted);
    try {
      OsHandle socket = net::listen_on(address.address, address.port);
      address.port = net::port_of(socket);
      listener.acceptor = std::make_unique<io::Acceptor>(
          service_.loop, std::move(socket), [this](OsHandle connection) { accept(std::move(connection)); });
      log::info("The dashboard is at {}", url_of(address));
      if (!control::is_loopback(address.address) && !service_.gate.has_password()) {
        log::warning("Other machines cannot use the dashboard on {}. Set a password, and list them in allow",
                     spelling);
      }
    } catch (const Error& error) {
      const engine::Reason problem{
          fmt::format("there is no dashboard: {}", error.what()),
          "Stop the program that has the port, or change http-addresses; folding goes on"};
      if (std::exchange(listener.problem, problem) != problem) {
        log::warning("No dashboard: {}. {}", error.what(), problem.remedy);
      }
    }
  }
}

std::vector<engine::Reason> Server::problems() const {
  std::vector<engine::Reason> problems;
  for (const auto& [spelling, listener] : listeners_) {
    if (!listener.acceptor) {
      problems.push_back(listener.problem);
    }
  }
  return problems;
}

void Server::retry_ports() {
  if (mono_now() >= next_try_) {
    open_listeners();
  }
}

void Server::accept(OsHandle socket) {
  if (connections_.size() >= kMaxConnections) {
    // Connections that say nothing, lack the password or may only watch must not keep others out.
    auto oldest = std::ranges::find_if_not(connections_, &Connection::has_session);
    if (oldest == connections_.end()) {
      oldest = std::ranges::find_if_not(connections_, &Connection::may_command);
    }
    if (oldest == connections_.end()) {
      return;
    }
    connections_.erase(oldest);
  }
  const auto place = connections_.emplace(connections_.end());
  *place =
      std::make_unique<Connection>(service_, std::move(socket), [this, place] { connections_.erase(place); });
  update_within(kRegularly);
}

void Server::update_within(Duration delay) {
  if (const MonoTime time = mono_now() + delay; !update_at_ || time < *update_at_) {
    update_at_ = time;
    timer_.set(time);
  }
}

void Server::update() {
  update_at_.reset();
  const engine::Now now{mono_now(), wall_now()};
  std::erase_if(connections_, [&](const auto& connection) { return connection->has_lapsed(now.mono); });
  if (std::ranges::any_of(connections_, &Connection::has_session)) {
    const engine::Status status = service_.sources.backend.status();
    if (recorder_.sample_is_due(now.mono)) {
      recorder_.sample(status, now);
    }
    for (const std::unique_ptr<Connection>& connection : connections_) {
      if (connection->update(status, now.mono)) {
        update_within(kSoon);
      }
    }
  }
  if (!connections_.empty()) {
    update_within(kRegularly);
  }
}

}  // namespace pleat::web
