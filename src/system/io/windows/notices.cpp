#include "notices.h"

#include <map>
#include <mutex>
#include <set>

#include "pleat/system/windows/api.h"

#include "loop_state.h"

namespace pleat::io {
namespace {

struct Listener {
  asio::io_context& context;
  std::map<Notice, std::function<void()>> handlers;
};

struct Listeners {
  std::mutex mutex;
  std::set<Listener*> all;
};

/// Never destroyed, since Windows' threads may come late.
Listeners& listeners() {
  static auto* const instance = new Listeners;
  return *instance;
}

BOOL WINAPI on_console_event(DWORD event) {
  const bool heard = announce(Notice::kStopRequested);
  if (heard && event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) {
    // The process ends when this returns, and otherwise when Windows has waited long enough.
    Sleep(INFINITE);
  }
  return heard ? TRUE : FALSE;
}

}  // namespace

struct EventLoop::State::Notices : Listener {
  explicit Notices(asio::io_context& own_context) : Listener{own_context} {}
  Notices(const Notices&) = delete;
  Notices& operator=(const Notices&) = delete;

  ~Notices() {
    const std::lock_guard lock(listeners().mutex);
    listeners().all.erase(this);
  }
};

void EventLoop::on(Notice notice, const std::function<void()>& handler) {
  [[maybe_unused]] static const BOOL installed = SetConsoleCtrlHandler(on_console_event, TRUE);
  if (!state_->notices) {
    state_->notices = std::make_shared<State::Notices>(state_->context);
  }
  const std::lock_guard lock(listeners().mutex);
  state_->notices->handlers[notice] = handler;
  listeners().all.insert(state_->notices.get());
}

bool announce(Notice notice) {
  const std::lock_guard lock(listeners().mutex);
  bool heard = false;
  for (Listener* listener : listeners().all) {
    if (const auto handler = listener->handlers.find(notice); handler != listener->handlers.end()) {
      asio::post(listener->context, handler->second);
      heard = true;
    }
  }
  return heard;
}

}  // namespace pleat::io
