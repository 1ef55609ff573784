// FAHClient 7's command socket, on control.sock and on TCP (docs/control.md).
#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>

#include "pleat/client/config/settings.h"
#include "pleat/client/control/session.h"
#include "pleat/client/control/throttled_warnings.h"
#include "pleat/system/io/event_loop.h"
#include "pleat/system/io/workers.h"

namespace pleat::control {

class CommandServer {
 public:
  /// `emit` queues an event for later, since a connection can end while the daemon is being taken down.
  CommandServer(io::EventLoop& loop, io::Workers& workers, Backend& backend, const config::Settings& settings,
                std::function<void(engine::Event)> emit);
  ~CommandServer();

  /// May be called from inside a command.
  void configure(const config::Settings& settings);
  /// Why the TCP port is not served, and whether the network can control the daemon without a password.
  std::vector<engine::Reason> problems() const;

 private:
  struct Endpoint {
    std::string address;
    int port = 0;

    bool operator==(const Endpoint&) const = default;
  };

  struct Connection {
    std::optional<Session> session;
    std::optional<io::Stream> stream;
    std::optional<io::Timer> timer;
  };
  using Connections = std::list<Connection>;

  void listen();
  void accept_remote(OsHandle fd);
  void open(OsHandle fd, std::optional<Peer> peer);
  void make_room(Rights newcomer);
  void serve(Connections::iterator connection);

  io::EventLoop& loop_;
  Surroundings surroundings_;
  fs::path path_;
  Connections connections_;
  io::Acceptor local_;
  /// Absent if command-enable is off.
  std::optional<Endpoint> endpoint_;
  std::optional<io::Acceptor> remote_;
  io::Timer retry_;
  std::optional<engine::Reason> not_listening_;
  std::optional<engine::Reason> exposed_;
  ThrottledWarnings warnings_;
};

}  // namespace pleat::control
