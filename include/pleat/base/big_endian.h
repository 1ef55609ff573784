// 32-bit numbers in file formats, most significant byte first.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pleat {

inline std::uint32_t read_big_endian(std::string_view bytes, std::size_t offset) {
  std::uint32_t value = 0;
  for (const unsigned char byte : bytes.substr(offset, sizeof value)) {
    value = value << 8 | byte;
  }
  return value;
}

inline void write_big_endian(std::string& bytes, std::size_t offset, std::uint32_t value) {
  for (std::size_t i = 0; i < sizeof value; ++i) {
    bytes[offset + i] = static_cast<char>(value >> (24 - 8 * i));
  }
}

}  // namespace pleat
