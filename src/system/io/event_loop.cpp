#include "pleat/system/io/event_loop.h"

#include <boost/asio/basic_waitable_timer.hpp>

#include "loop_state.h"

namespace pleat::io {
namespace {

// NOLINTBEGIN(readability-identifier-naming): the standard names these.
struct MonoClock {
  using duration = Duration;
  using time_point = MonoTime;
  static MonoTime now() { return mono_now(); }
};
// NOLINTEND(readability-identifier-naming)

}  // namespace

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}

EventLoop::~EventLoop() = default;

void EventLoop::run() {
  state_->context.restart();
  state_->context.run();
}

void EventLoop::stop() {
  state_->context.stop();
}

void EventLoop::post(std::function<void()> task) {
  asio::post(state_->context, std::move(task));
}

struct Timer::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, std::function<void()> callback)
      : timer(context), on_time(std::move(callback)) {}

  void fire() {
    // A wait that had already ended is not cancelled by a later set().
    if (timer.expiry() <= mono_now()) {
      open = false;
      on_time();
    }
  }

  asio::basic_waitable_timer<MonoClock> timer;
  std::function<void()> on_time;
  bool open = false;
};

Timer::Timer(EventLoop& loop, std::function<void()> on_time)
    : state_(std::make_shared<State>(loop.state_->context, std::move(on_time))) {}

Timer::~Timer() = default;

void Timer::set(MonoTime time) {
  state_->open = true;
  state_->timer.expires_at(time);
  state_->timer.async_wait(resume(*state_, &State::fire));
}

void Timer::cancel() {
  state_->open = false;
  state_->timer.cancel();
}

}  // namespace pleat::io
