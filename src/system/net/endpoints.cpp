#include <optional>

#include <boost/asio/ip/tcp.hpp>

#include "pleat/system/net/listening.h"

namespace pleat::net {
namespace {

namespace ip = boost::asio::ip;

/// Calls getsockname or getpeername. Nothing if the peer has gone.
std::optional<ip::tcp::endpoint> endpoint_of(int socket, decltype(&getsockname) call) {
  ip::tcp::endpoint endpoint;
  auto size = static_cast<socklen_t>(endpoint.capacity());
  return call(socket, endpoint.data(), &size) == 0 ? std::optional(endpoint) : std::nullopt;
}

}  // namespace

int port_of(const OsHandle& socket) {
  return endpoint_of(socket.get(), getsockname).value().port();
}

std::string peer_of(const OsHandle& socket) {
  const std::optional<ip::tcp::endpoint> peer = endpoint_of(socket.get(), getpeername);
  if (peer && peer->address().is_v6() && peer->address().to_v6().is_v4_mapped()) {
    return ip::make_address_v4(ip::v4_mapped, peer->address().to_v6()).to_string();
  }
  return peer ? peer->address().to_string() : "";
}

}  // namespace pleat::net
