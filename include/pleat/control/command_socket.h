// control.sock: lines of commands, framed as on FAHClient 7's command socket (docs/control.md).
#pragma once

#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "pleat/base/lines.h"
#include "pleat/control/commands.h"
#include "pleat/io/event_loop.h"

namespace pleat::control {

inline constexpr const char* kSocketName = "control.sock";

/// Runs one line and returns its output, without the framing.
std::string execute(Backend& backend, std::string_view line);

class CommandServer {
 public:
  CommandServer(io::EventLoop& loop, Backend& backend, const fs::path& data_directory);
  ~CommandServer();

 private:
  struct Connection {
    std::optional<LineSplitter> lines;
    std::optional<io::Stream> stream;
    bool quitting = false;
  };

  void accept(UniqueFd fd);
  void answer(Connection& connection, std::string_view line);

  io::EventLoop& loop_;
  Backend& backend_;
  fs::path path_;
  std::list<Connection> connections_;
  io::Acceptor acceptor_;
};

/// Sends one line to the daemon that uses the folder, and returns its output. Throws if there is no daemon,
/// or it refuses.
std::string send_command(const fs::path& data_directory, std::string_view line);

}  // namespace pleat::control
