#include "pleat/system/net/listening.h"

#include <memory>

#include <ws2tcpip.h>

#include "pleat/system/windows/api.h"

namespace pleat::net {
namespace {

void set_option(SOCKET socket, int level, int name, DWORD value) {
  setsockopt(socket, level, name, reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

/// No SO_REUSEADDR: here a restart does not need it, and it would let two programs have one port.
OsHandle listen_on(const std::string& address, int port) {
  if (address.empty()) {
    return listen_on(windows::own(socket(AF_INET6, SOCK_STREAM, 0)) ? "::" : "0.0.0.0", port);
  }
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    throw Error("cannot listen on '{}': {}", address, windows::to_error(WSAGetLastError()).message());
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> first(found, freeaddrinfo);
  OsHandle handle = windows::own(socket(first->ai_family, SOCK_STREAM, 0));
  const SOCKET listener = windows::socket_of(handle);
  // Connections inherit these: replies leave at once, and a peer that vanished is noticed.
  set_option(listener, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(listener, SOL_SOCKET, SO_KEEPALIVE, 1);
  if (first->ai_family == AF_INET6) {
    set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  }
  if (bind(listener, first->ai_addr, static_cast<int>(first->ai_addrlen)) != 0 ||
      listen(listener, SOMAXCONN) != 0) {
    windows::throw_last_error("cannot listen on {}, port {}", address, port);
  }
  return handle;
}

}  // namespace pleat::net
