// Hexadecimal and base64.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "pleat/base/stream.h"

namespace pleat {

/// Lower case.
std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view text);

/// The standard alphabet, padded, on one line.
std::string to_base64(std::string_view bytes);
/// The URL alphabet, unpadded.
std::string to_base64_url(std::string_view bytes);
/// Takes either alphabet, optional padding and white space.
std::optional<std::string> from_base64(std::string_view text);

constexpr std::uint64_t base64_size(std::uint64_t bytes) {
  return (bytes + 2) / 3 * 4;
}

/// Yields what to_base64() would make of another source.
class Base64Encoder : public Source {
 public:
  explicit Base64Encoder(Source& bytes) : bytes_(bytes) {}
  std::size_t read(std::span<char> buffer) override;

 private:
  Source& bytes_;
  std::string text_;
  std::size_t position_ = 0;
};

/// Takes what from_base64() takes, in pieces, and throws on anything else.
class Base64Decoder : public Sink {
 public:
  explicit Base64Decoder(Sink& bytes) : bytes_(bytes) {}
  void write(std::string_view text) override;
  /// Throws if the text stopped in the middle of a byte.
  void finish() const;

 private:
  Sink& bytes_;
  std::uint32_t bits_ = 0;
  int bit_count_ = 0;
  bool padded_ = false;
};

}  // namespace pleat
