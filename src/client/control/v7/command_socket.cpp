#include "pleat/client/control/command_socket.h"

#include <algorithm>
#include <utility>

#include "pleat/base/error.h"
#include "pleat/base/log.h"
#include "pleat/client/control/client.h"
#include "pleat/client/control/pyon.h"
#include "pleat/client/engine/names.h"
#include "pleat/system/io/local_socket.h"
#include "pleat/system/net/listening.h"

namespace pleat::control {
namespace {

using namespace std::chrono_literals;

/// For each of control.sock, TCP peers that may command, those that may watch, and those that have yet to
/// give the password.
constexpr std::ptrdiff_t kMaxConnections = 32;
/// Past this, a session gets no more turns until its peer has read.
constexpr std::size_t kMaxUnsentBytes = 32 << 10;
/// How long one session may keep the loop.
constexpr Duration kLongestTurn = 5ms;
constexpr Duration kListenRetry = 30s;

Rights class_of(Rights rights) {
  return rights == Rights::kAuthenticated ? Rights::kOperator
         : rights == Rights::kConsole     ? Rights::kWatcher
                                          : rights;
}

void set_and_log(std::optional<engine::Reason>& kept, const std::optional<engine::Reason>& reason) {
  if (reason && reason != kept) {
    log::warning("Command server: {}", to_string(*reason));
  }
  kept = reason;
}

}  // namespace

CommandServer::CommandServer(io::EventLoop& loop, io::Workers& workers, Backend& backend,
                             const config::Settings& settings, std::function<void(engine::Event)> emit)
    : loop_(loop),
      surroundings_{.backend = backend,
                    .gate = Gate(loop, workers),
                    .started = mono_now(),
                    .warn = [this](const std::string& text) { warnings_.warn(text); },
                    .show_screensaver =
                        [emit = std::move(emit)](bool shown) { emit(engine::ScreensaverShown{shown}); }},
      path_(settings.data_directory / kSocketName),
      local_(loop, io::listen_at(path_), [this](OsHandle fd) { open(std::move(fd), std::nullopt); }),
      retry_(loop, [this] { listen(); }) {
  configure(settings);
}

CommandServer::~CommandServer() {
  std::error_code ignored;
  fs::remove(path_, ignored);
}

void CommandServer::configure(const config::Settings& settings) {
  Gate& gate = surroundings_.gate;
  gate.configure(settings.access);
  surroundings_.log_file = settings.log.file;
  surroundings_.info_until = {};
  std::optional<Endpoint> wanted;
  if (settings.command_port.enabled) {
    wanted = Endpoint{command_address(settings.command_port, gate), settings.command_port.port};
  }
  if (std::exchange(endpoint_, wanted) != wanted) {
    listen();
  }
  std::optional<engine::Reason> exposed;
  if (wanted && !is_loopback(wanted->address) && gate.other_machines_need_no_password()) {
    exposed = {"other machines can control this daemon without a password",
               gate.has_password()
                   ? "Take them out of command-allow-no-pass, and set command-deny-no-pass to 0/0"
                   : "Set password, or narrow allow"};
  }
  set_and_log(exposed_, exposed);
  // Some may have lost their rights.
  for (Connection& connection : connections_) {
    connection.timer->set(mono_now());
  }
}

std::vector<engine::Reason> CommandServer::problems() const {
  std::vector<engine::Reason> problems;
  if (not_listening_ || exposed_) {
    problems.push_back(not_listening_ ? *not_listening_ : *exposed_);
  }
  return problems;
}

void CommandServer::listen() {
  remote_.reset();
  retry_.cancel();
  std::optional<engine::Reason> failure;
  try {
    if (endpoint_) {
      remote_.emplace(loop_, net::listen_on(endpoint_->address, endpoint_->port),
                      [this](OsHandle fd) { accept_remote(std::move(fd)); });
      log::info("Command server listening on {}:{}", endpoint_->address, endpoint_->port);
    }
  } catch (const SystemError& error) {
    failure = {fmt::format("{}, so FAHClient's monitors cannot connect; folding goes on", error.what()),
               error.code() == EADDRINUSE
                   ? "Stop the FAHClient or pleatd that has the port, or set command-port or command-enable"
                   : "Correct command-address or command-port"};
    retry_.set(mono_now() + kListenRetry);
  }
  set_and_log(not_listening_, failure);
}

void CommandServer::accept_remote(OsHandle fd) {
  Peer peer = identify_peer(net::peer_of(fd), fd);
  if (peer.address.empty()) {
    return;
  }
  if (surroundings_.gate.rights_of(peer) == Rights::kNone) {
    warnings_.warn(
        fmt::format("Command server access denied to {}. If it is yours, add it to allow", peer.address));
    return;
  }
  open(std::move(fd), std::move(peer));
}

void CommandServer::open(OsHandle fd, std::optional<Peer> peer) {
  const auto connection = connections_.emplace(connections_.end());
  Session& session = connection->session.emplace(surroundings_, std::move(peer));
  const auto serve_it = [=, this] { serve(connection); };
  connection->timer.emplace(loop_, serve_it);
  io::Stream& stream = connection->stream.emplace(
      loop_, std::move(fd),
      [&session, serve_it](std::string_view bytes) {
        session.receive(bytes);
        serve_it();
      },
      [=, this] { connections_.erase(connection); });
  stream.on_written(serve_it);
  stream.on_input_end([&session, serve_it] {
    session.end_input();
    serve_it();
  });
  stream.send(kGreeting);
  make_room(session.rights());
}

/// Connections that are left open must not lock everyone else out, nor strangers push out the rest.
void CommandServer::make_room(Rights newcomer) {
  const auto alike = [&](const Connection& other) {
    return class_of(other.session->rights()) == class_of(newcomer);
  };
  while (std::ranges::count_if(connections_, alike) > kMaxConnections) {
    connections_.erase(std::ranges::find_if(connections_, alike));
  }
}

void CommandServer::serve(Connections::iterator connection) {
  Session& session = *connection->session;
  io::Stream& stream = *connection->stream;
  if (!endpoint_ && session.rights() != Rights::kOwner) {
    stream.finish();
    return;
  }
  const Rights before = session.rights();
  const MonoTime end = mono_now() + kLongestTurn;
  Session::Turn turn;
  while (stream.unsent() < kMaxUnsentBytes) {
    const MonoTime now = mono_now();
    turn = session.work(now);
    if (!turn.output.empty()) {
      stream.send(turn.output);
    }
    if (turn.next != now || now >= end) {
      break;
    }
  }
  turn.next ? connection->timer->set(*turn.next) : connection->timer->cancel();
  turn.close ? stream.finish() : stream.hold_input(!session.wants_input());
  if (class_of(session.rights()) != class_of(before)) {
    make_room(session.rights());
  }
}

}  // namespace pleat::control
