// The server's side of RFC 6455 as plain bytes: text messages, and no extensions. Beast's WebSocket must own
// the socket and its executor, which io::EventLoop keeps to itself.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pleat/system/net/request_head.h"

namespace pleat::net {

enum class Opcode : std::uint8_t { kMore = 0, kText = 1, kBinary = 2, kClose = 8, kPing = 9, kPong = 10 };

struct WebSocketMessage {
  Opcode opcode = Opcode::kText;
  std::string payload;
};

/// The 101 reply; nothing if the request is not a WebSocket handshake.
std::optional<std::string> accept_websocket(const RequestHead& request);
std::string websocket_frame(Opcode opcode, std::string_view payload);
/// The frame that ends a connection with one of the RFC's status codes.
std::string websocket_close(std::uint16_t code);

/// Joins a client's frames, which arrive in any pieces, into messages.
class WebSocketReader {
 public:
  explicit WebSocketReader(std::size_t max_message_bytes) : max_bytes_(max_message_bytes) {}

  void add(std::string_view bytes) { unread_ += bytes; }
  /// Nothing if more must arrive first. Throws an Error if the client breaks the protocol or the limit.
  std::optional<WebSocketMessage> next();

 private:
  struct Frame {
    bool last = false;
    WebSocketMessage message;
  };

  std::optional<Frame> next_frame();

  std::size_t max_bytes_;
  std::string unread_;
  /// A message whose last frame is still to come.
  std::optional<WebSocketMessage> begun_;
};

}  // namespace pleat::net
