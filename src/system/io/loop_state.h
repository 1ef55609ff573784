// The inside of the event loop, for each system's streams and notices.
#pragma once

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

#include "pleat/system/io/event_loop.h"

namespace pleat::io {

namespace asio = boost::asio;
using Completion = std::function<void(const boost::system::error_code&)>;

/// Calls `method` on success, if the object still lives and is open, and keeps it alive meanwhile.
template <typename State>
Completion resume(State& state, void (State::*method)()) {
  return [weak = state.weak_from_this(), method](const boost::system::error_code& error) {
    if (const auto self = weak.lock(); self && self->open && !error) {
      (*self.*method)();
    }
  };
}

struct EventLoop::State {
  /// Each system defines it.
  struct Notices;

  asio::io_context context{1};
  /// Keeps run() from returning while there is nothing to wait for.
  asio::executor_work_guard<asio::io_context::executor_type> work{context.get_executor()};
  std::shared_ptr<Notices> notices;
};

}  // namespace pleat::io
