#include <utility>

#include "stream_state.h"

namespace pleat::io {
namespace {

constexpr std::size_t kMaxUnsentBytes = 4 << 20;
/// More than a pipe or socket holds, so that drain() gets it all yet ends if the peer goes on writing.
constexpr int kMaxDrainReads = 64;

}  // namespace

void Stream::State::await_data() {
  if (open && reading && !held && !std::exchange(awaiting_data, true)) {
    when_readable(resume(*this, &State::on_readable));
  }
}

void Stream::State::on_readable() {
  awaiting_data = false;
  if (reading && !held) {
    read_once();
    await_data();
  }
}

void Stream::State::end_input() {
  if (on_input_end) {
    reading = false;
    on_input_end();
  } else {
    finish();
  }
}

void Stream::State::write_some() {
  if (!write_once()) {
    when_writable(resume(*this, &State::on_writable));
  } else if (finishing) {
    end_soon();
  }
}

void Stream::State::on_writable() {
  write_some();
  if (unsent() == 0 && on_written) {
    on_written();
  }
}

void Stream::State::finish() {
  reading = false;
  finishing = true;
  if (unsent() == 0) {
    end_soon();
  }
}

void Stream::State::end_soon() {
  asio::post(context, [ended = resume(*this, &State::end)] { ended({}); });
}

void Stream::State::end() {
  open = false;
  on_end();
}

Stream::Stream(EventLoop& loop, OsHandle fd, std::function<void(std::string_view)> on_data,
               std::function<void()> on_end)
    : state_(State::open_on(loop.state_->context, std::move(fd))) {
  state_->on_data = std::move(on_data);
  state_->on_end = std::move(on_end);
  state_->await_data();
}

Stream::~Stream() {
  state_->open = false;
}

void Stream::send(std::string_view bytes) {
  const bool was_idle = state_->unsent() == 0;
  if (state_->unsent() > kMaxUnsentBytes) {
    state_->reading = false;
    state_->end_soon();
    return;
  }
  state_->queued += bytes;
  if (was_idle) {
    state_->write_some();
  }
}

void Stream::finish() {
  state_->finish();
}

void Stream::drain() {
  const std::shared_ptr<State> state = state_;
  for (int i = 0; i < kMaxDrainReads && state->open && state->reading && state->read_once(); ++i) {
  }
}

std::size_t Stream::unsent() const {
  return state_->unsent();
}

void Stream::on_written(std::function<void()> on_written) {
  state_->on_written = std::move(on_written);
}

void Stream::on_input_end(std::function<void()> on_input_end) {
  state_->on_input_end = std::move(on_input_end);
}

void Stream::hold_input(bool held) {
  state_->held = held;
  state_->await_data();
}

}  // namespace pleat::io
