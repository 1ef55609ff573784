// Serves the dashboard, the WebSockets, /metrics and /healthz on the daemon's event loop. While nobody is
// connected it has no thread and no timer.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pleat/client/control/access.h"
#include "pleat/client/control/throttled_warnings.h"
#include "pleat/client/web/admission.h"
#include "pleat/client/web/recorder.h"
#include "pleat/client/web/session.h"
#include "pleat/system/io/event_loop.h"

namespace pleat::web {

class Connection;

/// What connections share.
struct Service {
  io::EventLoop& loop;
  Sources sources;
  control::Gate gate;
  Sites sites;
  bool enabled = false;
  /// Has every session updated at once.
  std::function<void()> changed;
  control::ThrottledWarnings warnings;
};

class Server {
 public:
  /// Samples `recorder`, which must be the one in `sources`, while a client is watching.
  Server(io::EventLoop& loop, io::Workers& workers, Sources sources, Recorder& recorder);
  ~Server();

  /// Opens and closes ports as the options say. One that cannot be opened is logged and becomes a problem.
  void configure(const config::Settings& settings);
  /// Tries again those that could not be opened, at most once a minute.
  void retry_ports();
  std::vector<engine::Reason> problems() const;

 private:
  struct Listener {
    std::unique_ptr<io::Acceptor> acceptor;
    /// Why there is no acceptor.
    engine::Reason problem;
  };

  void open_listeners();
  void accept(OsHandle socket);
  void update_within(Duration delay);
  void update();

  Service service_;
  Recorder& recorder_;
  /// By their spelling in http-addresses.
  std::map<config::ListenAddress, Listener> listeners_;
  MonoTime next_try_;
  std::list<std::unique_ptr<Connection>> connections_;
  io::Timer timer_;
  std::optional<MonoTime> update_at_;
};

}  // namespace pleat::web
