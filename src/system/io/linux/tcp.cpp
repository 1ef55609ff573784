#include "pleat/system/io/tcp.h"

#include <sys/socket.h>

#include "pleat/base/error.h"

#include "addresses.h"
#include "sockets.h"

namespace pleat::io {

OsHandle connect_tcp(const std::string& host, int port, Duration timeout) {
  const Addresses addresses = look_up(host, port, AF_UNSPEC);
  if (!addresses) {
    throw Error("cannot find the address of {}", host);
  }
  int code = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    OsHandle fd(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    set_timeout(fd, timeout);
    if (fd && connect(fd.get(), address->ai_addr, address->ai_addrlen) == 0) {
      return fd;
    }
    code = errno == EINPROGRESS ? ETIMEDOUT : errno;
  }
  throw SystemError(code, fmt::format("cannot connect to {}:{}", host, port));
}

}  // namespace pleat::io
