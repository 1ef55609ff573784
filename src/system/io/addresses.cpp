#include "addresses.h"

#include "pleat/system/io/tcp.h"

namespace pleat::io {

Addresses look_up(const std::string& host, int port, int family) {
  const addrinfo hints{.ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int code = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  return {code == 0 ? found : nullptr, freeaddrinfo};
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
