#include <array>
#include <utility>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <sys/socket.h>
#include <unistd.h>

#include "stream_state.h"

namespace pleat::io {

using Descriptor = asio::posix::stream_descriptor;

struct Stream::State::System final : State {
  System(asio::io_context& own_context, OsHandle fd) : State(own_context), descriptor(context, fd.release()) {
    descriptor.non_blocking(true);
  }

  bool read_once() override {
    std::array<char, 16 << 10> buffer{};
    const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor.native_handle(), buffer.data(), buffer.size()));
    if (count > 0) {
      on_data({buffer.data(), static_cast<std::size_t>(count)});
    } else if (count == 0 || errno != EAGAIN) {
      end_input();
    }
    return count > 0;
  }

  void when_readable(Completion completion) override {
    descriptor.async_wait(Descriptor::wait_read, std::move(completion));
  }

  bool write_once() override {
    const ssize_t count = ::send(descriptor.native_handle(), queued.data(), queued.size(), MSG_NOSIGNAL);
    const bool broken = count < 0 && errno != EAGAIN && errno != EINTR;
    queued.erase(0, broken ? queued.size() : std::max<ssize_t>(count, 0));
    return queued.empty();
  }

  void when_writable(Completion completion) override {
    descriptor.async_wait(Descriptor::wait_write, std::move(completion));
  }

  std::size_t unsent() const override { return queued.size(); }

  Descriptor descriptor;
};

std::shared_ptr<Stream::State> Stream::State::open_on(asio::io_context& context, OsHandle handle) {
  return std::make_shared<System>(context, std::move(handle));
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
