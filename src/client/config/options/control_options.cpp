// The options for who may control the daemon, and the grammar of their address lists.
#include <algorithm>
#include <cctype>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/address_list.h"
#include "pleat/client/config/lookup.h"
#include "pleat/system/net/url.h"

#include "option_tables.h"

namespace pleat::config {
namespace {

constexpr std::string_view kAddressSeparators = " \t\r\n,;";

std::optional<AddressRange> parse_network(std::string_view base, std::string_view suffix) {
  const std::optional<std::uint32_t> address = base == "0" ? 0 : parse_ipv4(base);
  // FAHClient ignores what follows the number, and real files rely on that.
  const auto bits = parse_number<unsigned>(suffix.substr(0, suffix.find_first_not_of("0123456789")));
  if (!address || !bits || *bits > 32) {
    return std::nullopt;
  }
  const auto hosts = static_cast<std::uint32_t>((std::uint64_t{1} << (32 - *bits)) - 1);
  return AddressRange{*address & ~hosts, *address | hosts};
}

std::optional<AddressRange> parse_range(std::string_view item) {
  if (const std::size_t slash = item.find('/'); slash != std::string_view::npos) {
    return parse_network(item.substr(0, slash), item.substr(slash + 1));
  }
  const std::size_t dash = item.find('-');
  const std::optional<std::uint32_t> first = parse_ipv4(item.substr(0, dash));
  const std::optional<std::uint32_t> last =
      dash == std::string_view::npos ? first : parse_ipv4(item.substr(dash + 1));
  return first && last && *first <= *last ? std::optional(AddressRange{*first, *last}) : std::nullopt;
}

/// A name has a letter, so a mistyped address is not taken for one.
bool is_host_name(std::string_view item) {
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  };
  return item.size() <= 253 && std::ranges::all_of(item, fits) &&
         item.find_first_not_of("0123456789.-") != std::string_view::npos;
}

std::string check_listen_address(const Option& option, std::string_view text) {
  if (text == "0" || to_lower(text) == "localhost") {
    return text == "0" ? "0.0.0.0" : "127.0.0.1";
  }
  if (!parse_ipv4(text)) {
    throw Error("{} must be an IPv4 address of this machine, or 0.0.0.0 for all of them, not '{}'",
                option.name, printable(text, 80));
  }
  return std::string(text);
}

Option address_list(std::string_view name, std::string_view default_value, std::string_view help) {
  return checked({name, Type::kText, Scope::kDaemon, default_value, help}, check_address_list);
}

}  // namespace

std::optional<std::uint32_t> parse_ipv4(std::string_view text) {
  const std::vector<std::string> parts = split(text, ".");
  if (parts.size() != 4 || std::ranges::count(text, '.') != 3) {
    return std::nullopt;
  }
  std::uint32_t address = 0;
  for (const std::string& part : parts) {
    const std::optional<std::uint8_t> byte = parse_number<std::uint8_t>(part);
    if (!byte) {
      return std::nullopt;
    }
    address = address << 8 | *byte;
  }
  return address;
}

AddressList parse_address_list(std::string_view text) {
  AddressList list;
  for (const std::string& item : split(text, kAddressSeparators)) {
    if (const std::optional<AddressRange> range =
            parse_range(to_lower(item) == "localhost" || item == "::1" ? "127.0.0.1" : item)) {
      list.ranges.push_back(*range);
    } else if (is_host_name(item)) {
      list.names.push_back(item);
    } else {
      throw Error("'{}' is not like 192.168.1.5, 192.168.1.0/24, 192.168.1.5-192.168.1.9 or a host name",
                  printable(item, 80));
    }
  }
  return list;
}

std::string check_address_list(const Option& option, std::string_view text) {
  try {
    parse_address_list(text);
  } catch (const Error& error) {
    throw Error("{} takes IPv4 addresses, and {}", option.name, error.what());
  }
  const std::vector<std::string> items = split(text, kAddressSeparators);
  return items.empty() ? std::string(option.default_value) : printable(join(items, " "), 4 * text.size());
}

std::string check_machine_address(std::string_view text) {
  const std::string lower = to_lower(trim(text));
  const std::optional<net::Url> url = net::Url::parse("tcp://" + lower);
  if (!url || lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_:[]") != std::string::npos ||
      url->host.empty() || url->stated_port == 0) {
    throw Error(
        "a machine's address is its host, and its command port if that is not the usual one, such as "
        "rig.local or 192.168.1.5:36330, not '{}'",
        printable(text, 80));
  }
  return fmt::format("{}:{}", lower.starts_with('[') ? "[" + url->host + "]" : url->host,
                     url->stated_port.value_or(Lookup(Values()).integer("command-port")));
}

std::vector<Option> control_options() {
  using enum Type;
  using enum Scope;
  return {
      {"command-enable", kBool, kDaemon, "true", "Serve FAHClient's command socket on TCP"},
      checked({"command-address", kText, kDaemon, "",
               "Where it listens; unset, on 127.0.0.1, or on 0.0.0.0 if allow names another machine"},
              check_listen_address),
      {"command-port", kInteger, kDaemon, "36330", "Its port", "", 1, 65535},
      address_list("allow", "127.0.0.1", "Addresses that may connect"),
      address_list("deny", "0/0", "Addresses that may not connect, unless they are in allow"),
      {"password", kSecret, kDaemon, "", "What a peer must give before it may control the daemon"},
      address_list("command-allow-no-pass", "127.0.0.1", "Addresses that need no password"),
      address_list("command-deny-no-pass", "0/0",
                   "Addresses that need the password, unless they are in command-allow-no-pass"),
  };
}

}  // namespace pleat::config
