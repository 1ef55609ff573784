// One client's conversation over a WebSocket, apart from the socket: first the whole state, then what
// changes.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "pleat/client/control/access.h"
#include "pleat/client/control/backend.h"
#include "pleat/client/doctor/report.h"
#include "pleat/client/web/recorder.h"

namespace pleat::web {

/// What sessions show.
struct Sources {
  control::Backend& backend;
  const Recorder& recorder;
  std::function<doctor::Report()> report;
  std::string host_name;
  std::filesystem::path data_directory;
  /// Runs a job that blocks on a thread of its own, and then what it returns on the loop's.
  std::function<void(std::function<std::function<void()>(std::stop_token)>)> start_job;
};

struct Client {
  control::Rights rights = control::Rights::kWatcher;
  /// The dashboard's address, as this client reaches it.
  std::string url;
  std::function<void(std::string_view message)> send;
  /// Whether it has yet to read much of what was sent. It is then told nothing, and catches up later.
  std::function<bool()> is_behind;
  /// Takes a warning that the client could cause again and again.
  std::function<void(const std::string&)> warn;
  /// It is the dashboard itself, in an account that could use control.sock, so it may join and leave labs.
  bool may_choose_labs = false;
  /// Throws unless it is the daemon's password.
  std::function<void(std::string_view password)> require_password;
  /// What these settings would keep from it or from this machine, if anything.
  std::function<std::optional<std::string>(const config::Settings&)> lockout_under;
};

class Session {
 public:
  virtual ~Session() = default;

  /// Carries out a command. One that is refused does not end the session.
  virtual void receive(std::string_view message) = 0;
  /// Sends what has changed. Returns whether more is waiting to be sent.
  virtual bool update(const engine::Status& status, MonoTime now) = 0;
};

/// Folding@home version 8's protocol. `sources` must outlive the session.
std::unique_ptr<Session> make_v8_session(const Sources& sources, Client client);
/// The same kind of messages, with all that the dashboard needs, and replies.
std::unique_ptr<Session> make_dashboard_session(const Sources& sources, Client client);

}  // namespace pleat::web
