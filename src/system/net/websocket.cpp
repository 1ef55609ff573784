#include "pleat/system/net/websocket.h"

#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "pleat/base/error.h"

namespace pleat::net {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;

/// What Beast takes for a socket. Writes end at once, and a read waits in `finish_read` until there is input.
struct MemoryStream {
  using executor_type = asio::io_context::executor_type;  // NOLINT(readability-identifier-naming)

  executor_type get_executor() { return context.get_executor(); }

  template <typename Buffers>
  std::size_t write_some(const Buffers& buffers, beast::error_code& code) {
    code = {};
    output += beast::buffers_to_string(buffers);
    return asio::buffer_size(buffers);
  }

  /// Only closing reads in this way, and it need not wait for the peer's answer.
  template <typename Buffers>
  std::size_t read_some(const Buffers& /*buffers*/, beast::error_code& code) {
    code = asio::error::eof;
    return 0;
  }

  // Beast asks that these exist, and never calls them.
  template <typename Buffers>
  std::size_t write_some(const Buffers& buffers);
  template <typename Buffers>
  std::size_t read_some(const Buffers& buffers);

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    beast::error_code code;
    const std::size_t count = write_some(buffers, code);
    asio::post(context, beast::bind_front_handler(std::forward<Handler>(handler), code, count));
  }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    finish_read = [this, buffers, done = std::make_shared<Handler>(std::forward<Handler>(handler))] {
      const std::size_t count = asio::buffer_copy(buffers, asio::buffer(input));
      input.erase(0, count);
      (*done)(beast::error_code(), count);
    };
  }

  // The socket's owner closes it.
  friend void teardown(beast::role_type /*role*/, MemoryStream& /*stream*/, beast::error_code& /*code*/) {}
  template <typename Handler>
  friend void async_teardown(beast::role_type /*role*/, MemoryStream& stream, Handler&& handler) {
    asio::post(stream.context,
               beast::bind_front_handler(std::forward<Handler>(handler), beast::error_code()));
  }
  friend void beast_close_socket(MemoryStream& /*stream*/) {}

  asio::io_context context{1};
  std::string input;
  std::string output;
  std::function<void()> finish_read;
};

}  // namespace

struct WebSocket::State {
  void flush() {
    if (!memory.output.empty()) {
      write(std::exchange(memory.output, {}));
    }
  }

  std::function<void(std::string_view)> write;
  MemoryStream memory;
  beast::websocket::stream<MemoryStream&, /*deflateSupported=*/false> stream{memory};
  beast::flat_buffer message;
  bool reading = false;
  beast::error_code failure;
};

WebSocket::WebSocket(std::size_t max_message_bytes, std::function<void(std::string_view)> write)
    : state_(std::make_unique<State>()) {
  state_->write = std::move(write);
  state_->stream.read_message_max(max_message_bytes);
  state_->stream.auto_fragment(false);
}

WebSocket::~WebSocket() = default;

bool WebSocket::accept(const RequestHead& request) {
  beast::http::request<beast::http::empty_body> handshake;
  handshake.method_string(request.method);
  for (const auto& [name, value] : request.headers) {
    handshake.set(name, value);
  }
  state_->stream.accept(handshake, state_->failure);
  if (!state_->failure) {
    state_->flush();
  }
  return !state_->failure;
}

void WebSocket::add(std::string_view bytes) {
  state_->memory.input += bytes;
}

std::optional<std::string> WebSocket::next() {
  State& state = *state_;
  if (!std::exchange(state.reading, true)) {
    state.stream.async_read(state.message, [&state](beast::error_code code, std::size_t /*count*/) {
      state.reading = false;
      state.failure = code;
    });
  }
  state.memory.context.restart();
  state.memory.context.poll();
  while (state.memory.finish_read && !state.memory.input.empty()) {
    std::exchange(state.memory.finish_read, {})();
    state.memory.context.poll();
  }
  state.flush();
  if (state.failure) {
    throw Error("{}", state.failure.message());
  }
  if (state.reading) {
    return std::nullopt;
  }
  return beast::buffers_to_string(std::exchange(state.message, {}).data());
}

void WebSocket::send(std::string_view text) {
  beast::error_code closed;
  state_->stream.write(asio::buffer(text), closed);
  state_->flush();
}

void WebSocket::close(std::uint16_t code) {
  beast::error_code unanswered;
  state_->stream.close(code, unanswered);
  state_->flush();
}

}  // namespace pleat::net
