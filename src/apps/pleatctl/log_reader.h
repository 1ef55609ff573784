// A daemon's log, line by line, as its command socket pushes it.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "pleat/base/lines.h"
#include "pleat/client/control/client.h"

namespace pleat {

class LogReader {
 public:
  /// `how` is the word for log-updates.
  LogReader(const control::DaemonAddress& address, std::string_view how,
            std::function<void(std::string_view)> on_line);

  control::Connection& connection() { return connection_; }
  /// Waits for more, and delivers its whole lines. False at the end.
  bool read();
  /// Whether the lines from now on are new ones.
  bool is_past_backlog() const { return past_backlog_; }

 private:
  control::DaemonAddress address_;
  control::Connection connection_;
  LineSplitter lines_;
  std::string unread_;
  bool past_backlog_ = false;
};

}  // namespace pleat
