// The two names by which every API can tell one card from another.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace pleat::gpuapi {

struct PciAddress {
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned slot = 0;
  unsigned function = 0;

  auto operator<=>(const PciAddress&) const = default;
};

/// Reads DDDD:BB:SS.F in either case and with a domain of any width.
std::optional<PciAddress> parse_pci(std::string_view text);
/// Lower case, as sysfs writes it.
std::string format_pci(const PciAddress& address);

/// Sixteen bytes as 8-4-4-4-12. Empty if all are zero, which drivers use for "none".
std::string format_uuid(std::string_view bytes);

}  // namespace pleat::gpuapi
