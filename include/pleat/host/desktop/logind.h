// Sleep, shutdown and idleness, through systemd-logind or elogind. A machine with neither, or with no bus at
// all, is an ordinary case.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "pleat/base/files.h"
#include "pleat/host/desktop/presence.h"

namespace pleat::host {

struct LogindWishes {
  /// Sleep and shutdown wait, for as long as logind allows, until this is withdrawn.
  bool delay_sleep = false;
  bool block_sleep = false;
  bool watch_idle = false;

  bool operator==(const LogindWishes&) const = default;
};

struct LogindNews {
  /// From the warning of a sleep or shutdown until the machine has woken.
  bool going_down = false;
  std::optional<Presence> presence;
  /// Why sleep is not blocked although that was wished.
  std::string why_not_blocked;

  bool operator==(const LogindNews&) const = default;
};

class Logind {
 public:
  Logind();

  /// From any thread.
  void wish(LogindWishes wishes);
  /// Serves the wishes until stopped, and calls `on_news` at each change. With no wishes it sets no timer.
  void run(const std::function<void(const LogindNews&)>& on_news, const std::stop_token& stop);

 private:
  void wake();

  std::mutex mutex_;
  LogindWishes wishes_;
  OsHandle wake_;
};

}  // namespace pleat::host
