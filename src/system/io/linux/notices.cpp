#include <csignal>
#include <map>

#include <boost/asio/signal_set.hpp>

#include "loop_state.h"

namespace pleat::io {

struct EventLoop::State::Notices {
  explicit Notices(asio::io_context& context) : signals(context) { await_signal(); }

  void await_signal() {
    signals.async_wait([this](const boost::system::error_code& error, int number) {
      if (!error) {
        await_signal();
        handlers.at(number)();
      }
    });
  }

  asio::signal_set signals;
  std::map<int, std::function<void()>> handlers;
};

void EventLoop::on(Notice notice, const std::function<void()>& handler) {
  if (!state_->notices) {
    state_->notices = std::make_shared<State::Notices>(state_->context);
  }
  for (const auto& [number, meaning] : {std::pair(SIGINT, Notice::kStopRequested),
                                        {SIGTERM, Notice::kStopRequested},
                                        {SIGHUP, Notice::kReloadRequested},
                                        {SIGCHLD, Notice::kChildEnded}}) {
    if (meaning == notice) {
      state_->notices->handlers[number] = handler;
      state_->notices->signals.add(number);
    }
  }
}

}  // namespace pleat::io
