#include "pleat/system/io/tcp.h"

#include "pleat/system/windows/api.h"

#include "addresses.h"

namespace pleat::io {
namespace {

/// Returns Winsock's code.
int connect_within(SOCKET socket, const addrinfo& address, Duration timeout) {
  const OsHandle event = windows::make_event();
  WSAEventSelect(socket, windows::raw(event), FD_CONNECT);
  if (connect(socket, address.ai_addr, static_cast<int>(address.ai_addrlen)) != 0 &&
      WSAGetLastError() != WSAEWOULDBLOCK) {
    return WSAGetLastError();
  }
  WSANETWORKEVENTS outcome{};
  if (WaitForSingleObject(windows::raw(event), windows::patience_ms(timeout)) != WAIT_OBJECT_0 ||
      WSAEnumNetworkEvents(socket, nullptr, &outcome) != 0) {
    return WSAETIMEDOUT;
  }
  u_long without_blocking = 0;
  WSAEventSelect(socket, nullptr, 0);
  ioctlsocket(socket, FIONBIO, &without_blocking);
  return outcome.iErrorCode[FD_CONNECT_BIT];
}

}  // namespace

OsHandle connect_tcp(const std::string& host, int port, Duration timeout) {
  const Addresses addresses = look_up(host, port, AF_UNSPEC);
  if (!addresses) {
    throw Error("cannot find the address of {}", host);
  }
  int code = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    OsHandle handle = windows::own(socket(address->ai_family, SOCK_STREAM, 0));
    code = handle ? connect_within(windows::socket_of(handle), *address, timeout) : WSAGetLastError();
    if (code == 0) {
      return handle;
    }
  }
  throw SystemError(windows::to_error(code), fmt::format("cannot connect to {}:{}", host, port));
}

}  // namespace pleat::io
