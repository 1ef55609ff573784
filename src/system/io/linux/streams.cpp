#include <array>
#include <utility>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <sys/socket.h>
#include <unistd.h>

#include "loop_state.h"

namespace pleat::io {

using Descriptor = asio::posix::stream_descriptor;

struct Stream::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, OsHandle fd) : descriptor(context, fd.release()) {
    descriptor.non_blocking(true);
  }

  /// Returns whether there may be more at once.
  bool read_once() {
    std::array<char, 16 << 10> buffer{};
    const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor.native_handle(), buffer.data(), buffer.size()));
    if (count > 0) {
      on_data({buffer.data(), static_cast<std::size_t>(count)});
    } else if (count == 0 || errno != EAGAIN) {
      end_input();
    }
    return count > 0;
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
    if (open && reading && !held && !std::exchange(awaiting_data, true)) {
      descriptor.async_wait(Descriptor::wait_read, resume(*this, &State::on_readable));
    }
  }

  void on_readable() {
    awaiting_data = false;
    if (reading && !held) {
      read_once();
      await_data();
    }
  }

  void write_some() {
    const ssize_t count = ::send(descriptor.native_handle(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
    const bool broken = count < 0 && errno != EAGAIN && errno != EINTR;
    unsent.erase(0, broken ? unsent.size() : std::max<ssize_t>(count, 0));
    if (!unsent.empty()) {
      descriptor.async_wait(Descriptor::wait_write, resume(*this, &State::on_writable));
    } else if (finishing) {
      end_soon();
    }
  }

  void on_writable() {
    write_some();
    if (unsent.empty() && on_written) {
      on_written();
    }
  }

  void finish() {
    reading = false;
    finishing = true;
    if (unsent.empty()) {
      end_soon();
    }
  }

  /// Never from inside a call by the owner, which may be in the middle of something.
  void end_soon() {
    asio::post(descriptor.get_executor(), [ended = resume(*this, &State::end)] { ended({}); });
  }

  void end() {
    open = false;
    on_end();
  }

  Descriptor descriptor;
  std::function<void(std::string_view)> on_data;
  std::function<void()> on_end;
  std::function<void()> on_written;
  std::function<void()> on_input_end;
  std::string unsent;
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
  const bool was_idle = state_->unsent.empty();
  if (state_->unsent.size() > kMaxUnsentBytes) {
    state_->reading = false;
    state_->end_soon();
    return;
  }
  state_->unsent += bytes;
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
  return state_->unsent.size();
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

struct Acceptor::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, OsHandle fd) : descriptor(context, fd.release()) {
    descriptor.non_blocking(true);
  }

  void await_connection() { descriptor.async_wait(Descriptor::wait_read, resume(*this, &State::accept)); }

  void accept() {
    await_connection();
    if (OsHandle connection(accept4(descriptor.native_handle(), nullptr, nullptr, SOCK_CLOEXEC));
        connection) {
      on_connection(std::move(connection));
    }
  }

  Descriptor descriptor;
  std::function<void(OsHandle)> on_connection;
  bool open = true;
};

Acceptor::Acceptor(EventLoop& loop, OsHandle listener, std::function<void(OsHandle)> on_connection)
    : state_(std::make_shared<State>(loop.state_->context, std::move(listener))) {
  state_->on_connection = std::move(on_connection);
  state_->await_connection();
}

Acceptor::~Acceptor() {
  state_->open = false;
}

}  // namespace pleat::io
