#include "pleat/system/gpuapi/identity.h"

#include <array>

#include <fmt/core.h>

#include "pleat/base/encoding.h"
#include "pleat/base/text.h"

namespace pleat::gpuapi {

std::optional<PciAddress> parse_pci(std::string_view text) {
  const std::vector<std::string> parts = split(text, ":.");
  std::array<unsigned, 4> numbers{};
  if (parts.size() != numbers.size()) {
    return std::nullopt;
  }
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const char* end = parts[i].data() + parts[i].size();
    const auto [stop, error] = std::from_chars(parts[i].data(), end, numbers[i], 16);
    if (error != std::errc() || stop != end) {
      return std::nullopt;
    }
  }
  return PciAddress{numbers[0], numbers[1], numbers[2], numbers[3]};
}

std::string format_pci(const PciAddress& address) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", address.domain, address.bus, address.slot,
                     address.function);
}

std::string format_uuid(std::string_view bytes) {
  if (bytes.size() != 16 || bytes.find_first_not_of('\0') == std::string_view::npos) {
    return "";
  }
  std::string text = to_hex(bytes);
  for (const std::size_t position : {20, 16, 12, 8}) {
    text.insert(position, 1, '-');
  }
  return text;
}

}  // namespace pleat::gpuapi
