// Asks the desktop of the session that this process runs in how long its user has been away.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "pleat/base/clock.h"

namespace pleat::host {

/// The socket, in the data directory, where the daemon takes one line a second: the whole seconds since the
/// last input, or "unknown".
inline constexpr const char* kIdleSocket = "idle.sock";

class DesktopIdle {
 public:
  struct Answer {
    /// Zero while a program, such as a film player, asks the desktop to stay awake.
    Duration idle_for{};
    /// Who said so.
    std::string source;
  };

  DesktopIdle();
  ~DesktopIdle();

  /// Tries GNOME, then swayidle under Wayland or xprintidle under X11, then the screen saver.
  std::optional<Answer> ask();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pleat::host
