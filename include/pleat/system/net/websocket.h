// The server's side of a WebSocket, as bytes in and bytes out. Boost.Beast speaks the protocol; the owner has
// the socket, and with it the limits on a peer that does not read.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pleat/system/net/request_head.h"

namespace pleat::net {

class WebSocket {
 public:
  /// `write` takes the bytes for the peer, and must not block.
  WebSocket(std::size_t max_message_bytes, std::function<void(std::string_view)> write);
  ~WebSocket();

  /// Answers the handshake. Writes nothing and returns false if the request is not one.
  bool accept(const RequestHead& request);
  /// Takes the peer's bytes, in any pieces.
  void add(std::string_view bytes);
  /// The next message; nothing if more must arrive first. Pings are answered on the way. If the peer closes,
  /// or breaks the protocol or the limit, this writes the closing frame and throws an Error.
  std::optional<std::string> next();

  void send(std::string_view text);
  /// Writes a closing frame with one of RFC 6455's status codes. Not after next() has returned nothing.
  void close(std::uint16_t code);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pleat::net
