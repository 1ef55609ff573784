// Tells systemd that the daemon is ready, alive or stopping, and what it is doing.
#pragma once

#include <string>

#include "part.h"

namespace pleat::daemon {

/// Does nothing, and sets no timer, unless NOTIFY_SOCKET is set.
class Notifier {
 public:
  Notifier(const Services& services, const control::Backend& backend);

  /// The status may be different now.
  void refresh();
  /// `patience` is how long the stop may take, whatever the unit's TimeoutStopSec says.
  void stopping(Duration patience);

 private:
  void send(const std::string& message);
  void send_status();
  void feed_watchdog();

  const control::Backend& backend_;
  bool managed_;
  bool ready_ = false;
  bool refresh_pending_ = false;
  bool warned_ = false;
  std::string last_status_;
  Duration watchdog_interval_{};
  io::Timer status_timer_;
  io::Timer watchdog_timer_;
};

}  // namespace pleat::daemon
