#include "pipes.h"
#include "signal_wait.h"
#include "transfer.h"

namespace pleat::io {

struct Acceptor::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, OsHandle handle)
      : listener(std::move(handle)), arrival(make_wait(context, event)) {
    if (is_socket(listener)) {
      WSAEventSelect(windows::socket_of(listener), windows::raw(event), FD_ACCEPT);
    }
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    if (DWORD unused = 0; connecting) {
      CancelIoEx(windows::raw(listener), &overlapped);
      GetOverlappedResult(windows::raw(listener), &overlapped, &unused, TRUE);
    }
  }

  void await_connection() {
    if (is_socket(listener)) {
      arrival.async_wait(resume(*this, &State::accept_socket));
      return;
    }
    overlapped = {.hEvent = windows::raw(event)};
    connecting =
        ConnectNamedPipe(windows::raw(listener), &overlapped) == 0 && GetLastError() == ERROR_IO_PENDING;
    if (!connecting) {
      // A client was quicker, and may even have gone again.
      SetEvent(windows::raw(event));
    }
    arrival.async_wait(resume(*this, &State::accept_pipe));
  }

  void accept_socket() {
    // The next call sets it again if more are waiting.
    ResetEvent(windows::raw(event));
    OsHandle connection = windows::own(accept(windows::socket_of(listener), nullptr, nullptr));
    await_connection();
    if (connection) {
      // It has taken on the listener's event and does not block.
      u_long without_blocking = 0;
      WSAEventSelect(windows::socket_of(connection), nullptr, 0);
      ioctlsocket(windows::socket_of(connection), FIONBIO, &without_blocking);
      on_connection(std::move(connection));
    }
  }

  /// An instance of a pipe serves one client, so another takes its place.
  void accept_pipe() {
    connecting = false;
    OsHandle connection = std::exchange(listener, next_instance(listener));
    await_connection();
    on_connection(std::move(connection));
  }

  OsHandle listener;
  OsHandle event = windows::make_event();
  SignalWait arrival;
  OVERLAPPED overlapped{};
  bool connecting = false;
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
