// Sleep, shutdown and idleness, through systemd-logind, elogind or Windows. A machine with none of them, or
// with no bus at all, is an ordinary case.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "pleat/base/files.h"
#include "pleat/host/desktop/presence.h"

namespace pleat::host {

struct SessionWishes {
  /// Sleep and shutdown wait, for as long as the system allows, until this is withdrawn.
  bool delay_sleep = false;
  bool block_sleep = false;
  bool watch_idle = false;

  bool operator==(const SessionWishes&) const = default;
};

struct SessionNews {
  /// From the warning of a sleep or shutdown until the machine has woken.
  bool going_down = false;
  std::optional<Presence> presence;
  /// Why sleep is not blocked although that was wished.
  std::string why_not_blocked;

  bool operator==(const SessionNews&) const = default;
};

class SessionManager {
 public:
  SessionManager();

  /// From any thread.
  void wish(SessionWishes wishes);
  /// Serves the wishes until stopped, and calls `on_news` at each change. With no wishes it sets no timer.
  void run(const std::function<void(const SessionNews&)>& on_news, const std::stop_token& stop);

 private:
  void wake();

  std::mutex mutex_;
  SessionWishes wishes_;
  OsHandle wake_;
};

}  // namespace pleat::host
