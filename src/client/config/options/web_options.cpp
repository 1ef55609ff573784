// The options for the dashboard and the metrics.
#include <algorithm>
#include <cstdint>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/web.h"
#include "pleat/system/io/tcp.h"

#include "option_tables.h"

namespace pleat::config {
namespace {

constexpr std::string_view kSeparators = " \t\r\n,";
constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789.-_";
constexpr std::uint16_t kDefaultPort = 7396;

ListenAddress parse_http_address(std::string_view item) {
  const std::size_t colon = item.ends_with(']') ? std::string_view::npos : item.rfind(':');
  const auto port =
      colon == std::string_view::npos ? kDefaultPort : parse_number<std::uint16_t>(item.substr(colon + 1));
  std::string address = to_lower(item.substr(0, colon));
  const bool is_ipv6 = address.starts_with('[') && address.ends_with(']');
  if (is_ipv6) {
    address = address.substr(1, address.size() - 2);
  } else if (address == "0" || address == "localhost") {
    address = address == "0" ? "0.0.0.0" : "127.0.0.1";
  }
  if (!port || io::parse_ip_address(address).empty() || is_ipv6 != (address.find(':') != std::string::npos)) {
    throw Error("http-addresses takes addresses such as 127.0.0.1:7396, [::1]:7396 or 0.0.0.0:7396, not '{}'",
                printable(item, 80));
  }
  return {address, *port};
}

std::string check_addresses(const Option& option, std::string_view text) {
  std::vector<std::string> items;
  for (const ListenAddress& address : parse_http_addresses(text)) {
    items.push_back(to_string(address));
  }
  return items.empty() ? std::string(option.default_value) : join(items, " ");
}

bool is_name(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kNameLetters) == std::string_view::npos;
}

bool is_origin(std::string_view text) {
  if (!text.starts_with("http://") && !text.starts_with("https://")) {
    return false;
  }
  text.remove_prefix(text.find('/') + 2);
  text.remove_prefix(text.starts_with("*.") ? 2 : 0);
  const std::size_t colon = text.find(':');
  return is_name(text.substr(0, colon)) &&
         (colon == std::string_view::npos || parse_number<std::uint16_t>(text.substr(colon + 1)));
}

std::string check_origins(const Option& option, std::string_view text) {
  std::vector<std::string> origins = split(to_lower(text), kSeparators);
  for (std::string& origin : origins) {
    if (origin.ends_with('/')) {
      origin.pop_back();
    }
    if (!is_origin(origin)) {
      throw Error("{} takes origins such as http://localhost:5173 or https://*.example.org, not '{}'",
                  option.name, printable(origin, 80));
    }
  }
  return join(origins, " ");
}

std::string check_hosts(const Option& option, std::string_view text) {
  const std::vector<std::string> names = split(to_lower(text), kSeparators);
  if (const auto bad = std::ranges::find_if_not(names, is_name); bad != names.end()) {
    throw Error("{} takes names without a port, such as rig.example.org, not '{}'", option.name,
                printable(*bad, 80));
  }
  return join(names, " ");
}

}  // namespace

std::vector<ListenAddress> parse_http_addresses(std::string_view text) {
  std::vector<ListenAddress> addresses;
  for (const std::string& item : split(text, kSeparators)) {
    if (ListenAddress address = parse_http_address(item); std::ranges::count(addresses, address) == 0) {
      addresses.push_back(std::move(address));
    }
  }
  return addresses;
}

std::string to_string(const ListenAddress& address) {
  return address.address.find(':') == std::string::npos
             ? fmt::format("{}:{}", address.address, address.port)
             : fmt::format("[{}]:{}", address.address, address.port);
}

std::vector<Option> web_options() {
  using enum Type;
  using enum Scope;
  return {
      {"web-enable", kBool, kDaemon, "true", "Serve the dashboard, the v8 WebSocket and the metrics"},
      checked({"http-addresses", kText, kDaemon, "127.0.0.1:7396",
               "Where they are served; port 0 is any free one"},
              check_addresses),
      checked({"allowed-origins", kText, kDaemon, "", "Web sites whose pages may control the daemon"},
              check_origins, Reach::kLocal),
      checked({"allowed-hosts", kText, kDaemon, "",
               "Names that the dashboard answers to, besides addresses, localhost and this machine's own"},
              check_hosts, Reach::kLocal),
  };
}

}  // namespace pleat::config
