// The grammar of the dashboard's options.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pleat::config {

struct ListenAddress {
  /// IPv4 or IPv6, without brackets.
  std::string address;
  /// 0 for any free one.
  int port = 0;

  auto operator<=>(const ListenAddress&) const = default;
};

/// "127.0.0.1:7396 [::1]:7396". As in FAHClient, the address 0 is every address. Throws an Error with an
/// example.
std::vector<ListenAddress> parse_http_addresses(std::string_view text);
/// "127.0.0.1:7396" or "[::1]:7396"
std::string to_string(const ListenAddress& address);

}  // namespace pleat::config
