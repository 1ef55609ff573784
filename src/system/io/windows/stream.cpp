#include <utility>

#include "signal_wait.h"
#include "transfer.h"

namespace pleat::io {

struct Stream::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, OsHandle own_handle)
      : handle(std::move(own_handle)),
        is_process(GetProcessId(windows::raw(handle)) != 0),
        readable(make_wait(context, is_process ? handle : input.event())),
        writable(make_wait(context, output.event())) {}

  /// Returns whether there may be more at once.
  bool read_once() {
    if (is_process) {
      if (WaitForSingleObject(windows::raw(handle), 0) == WAIT_OBJECT_0) {
        end_input();
      }
      return false;
    }
    if (!input.is_started()) {
      input.start_reading();
    }
    if (!input.wait(0)) {
      return false;
    }
    if (input.met_end()) {
      end_input();
      return false;
    }
    if (!input.bytes().empty()) {
      // The owner may start the next read.
      on_data(std::string(input.bytes()));
    }
    return true;
  }

  void end_input() {
    if (on_input_end) {
      reading = false;
      on_input_end();
    } else {
      finish();
    }
  }

  void await_data() {
    if (!open || !reading || held) {
      return;
    }
    if (!is_process && !input.is_started()) {
      input.start_reading();
    }
    if (!std::exchange(awaiting_data, true)) {
      readable.async_wait(resume(*this, &State::on_readable));
    }
  }

  void on_readable() {
    awaiting_data = false;
    if (reading && !held) {
      read_once();
      await_data();
    }
  }

  std::size_t unsent() const { return queued.size() + (output.is_started() ? output.bytes().size() : 0); }

  void write_some() {
    if (!queued.empty()) {
      output.start_writing(std::exchange(queued, {}));
      if (!output.wait(0)) {
        writable.async_wait(resume(*this, &State::on_writable));
        return;
      }
    }
    if (finishing) {
      end_soon();
    }
  }

  void on_writable() {
    output.wait(INFINITE);
    write_some();
    if (unsent() == 0 && on_written) {
      on_written();
    }
  }

  void finish() {
    reading = false;
    finishing = true;
    if (unsent() == 0) {
      end_soon();
    }
  }

  /// Never from inside a call by the owner, which may be in the middle of something.
  void end_soon() {
    asio::post(readable.get_executor(), [ended = resume(*this, &State::end)] { ended({}); });
  }

  void end() {
    open = false;
    on_end();
  }

  OsHandle handle;
  /// From watch_process().
  bool is_process;
  Transfer input{handle};
  Transfer output{handle};
  SignalWait readable;
  SignalWait writable;
  std::function<void(std::string_view)> on_data;
  std::function<void()> on_end;
  std::function<void()> on_written;
  std::function<void()> on_input_end;
  std::string queued;
  bool open = true;
  bool reading = true;
  bool finishing = false;
  bool held = false;
  bool awaiting_data = false;
};

Stream::Stream(EventLoop& loop, OsHandle fd, std::function<void(std::string_view)> on_data,
               std::function<void()> on_end)
    : state_(std::make_shared<State>(loop.state_->context, std::move(fd))) {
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
