// The grammar of allow, deny and their like.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/client/config/options.h"

namespace pleat::config {

/// IPv4 addresses as numbers, both ends included.
struct AddressRange {
  std::uint32_t first = 0;
  std::uint32_t last = 0;

  bool operator==(const AddressRange&) const = default;
};

struct AddressList {
  std::vector<AddressRange> ranges;
  /// Host names, still to be looked up.
  std::vector<std::string> names;
};

/// Four decimal numbers.
std::optional<std::uint32_t> parse_ipv4(std::string_view text);
/// Throws an Error that names the first bad item.
AddressList parse_address_list(std::string_view text);
/// For Option::check.
std::string check_address_list(const Option& option, std::string_view text);

}  // namespace pleat::config
