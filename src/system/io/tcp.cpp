#include "pleat/system/io/tcp.h"

#include <memory>

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "pleat/base/error.h"

#include "sockets.h"

namespace pleat::io {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Addresses look_up(const std::string& host, int port, int family) {
  const addrinfo hints{.ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int code = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  return {code == 0 ? found : nullptr, freeaddrinfo};
}

}  // namespace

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

std::string parse_ip_address(const std::string& text) {
  in6_addr address{};
  const std::string_view bytes(reinterpret_cast<const char*>(address.s6_addr), sizeof address);
  if (inet_pton(AF_INET6, text.c_str(), &address) == 1) {
    return std::string(bytes.substr(IN6_IS_ADDR_V4MAPPED(&address) ? bytes.size() - sizeof(in_addr) : 0));
  }
  return std::string(bytes.substr(0, inet_pton(AF_INET, text.c_str(), &address) == 1 ? sizeof(in_addr) : 0));
}

std::vector<std::uint32_t> look_up_ipv4(const std::string& name) {
  std::vector<std::uint32_t> found;
  const Addresses addresses = look_up(name, 0, AF_INET);
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    found.push_back(ntohl(reinterpret_cast<const sockaddr_in*>(address->ai_addr)->sin_addr.s_addr));
  }
  return found;
}

}  // namespace pleat::io
