// The other end of the command socket, for pleatctl and pleatd's --send flags. Every call blocks.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/error.h"
#include "pleat/base/files.h"

namespace pleat::control {

inline constexpr const char* kSocketName = "control.sock";

/// Nothing listens there.
class NoDaemon : public Error {
 public:
  using Error::Error;
};

/// The folder is there, but this user may not use its socket.
class Barred : public NoDaemon {
 public:
  using NoDaemon::NoDaemon;
};

/// A daemon answered, and turned this program, its password or its command away.
class Refusal : public Error {
 public:
  using Error::Error;
};

struct DaemonAddress {
  /// Reached through its control.sock, unless there is a `host`.
  fs::path data_directory;
  std::string host;
  int port = 0;
  /// Given first on TCP, if there is one.
  std::string password;
};

/// "HOST", "HOST:PORT" or "[IPv6]:PORT". The password is PLEAT_PASSWORD's.
DaemonAddress parse_host(std::string_view text);

class Connection {
 public:
  /// Reads the greeting and gives the password. Reads wait for `patience`, or without limit if it is zero.
  explicit Connection(const DaemonAddress& address, Duration patience = std::chrono::seconds(60));

  void send(std::string_view line);
  /// The daemon then closes, once it has sent all that was asked for.
  void end_requests();
  /// Empty at the end.
  std::string read_some();
  const OsHandle& socket() const { return socket_; }

  /// Runs one line and ends the conversation. Returns the output as it is, errors included.
  std::string last_request(std::string_view line, std::size_t most_bytes = 256 << 20);

 private:
  std::string read_reply();

  OsHandle socket_;
  Duration patience_;
};

/// Throws if `output` is a refusal, saying what to do about it.
void check_output(const DaemonAddress& address, std::string_view output);
/// Runs one line on a connection of its own and returns the output. Throws if it is refused.
std::string ask(const DaemonAddress& address, std::string_view line);

/// Where a daemon may be when none is named, in order: the current folder, then PLEAT_DATA_DIRECTORY if that
/// is set, or else the user's and the system's service folders.
std::vector<fs::path> usual_data_directories();
/// The first daemon in those folders, or else a pleatd on loopback's command port, which is how an ordinary
/// user reaches the system's service. Throws NoDaemon.
DaemonAddress find_daemon();

/// If pleatd's flags hold --send-command, --send-pause, --send-unpause or --send-finish, tells the daemon
/// that the other flags describe, and returns the exit code.
std::optional<int> run_send_flags(const std::vector<std::string>& flags);

}  // namespace pleat::control
