#include "pleat/base/encoding.h"

#include <algorithm>
#include <array>

#include <boost/algorithm/hex.hpp>

#include "pleat/base/error.h"

namespace pleat {
namespace {

constexpr std::string_view kAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

constexpr std::uint8_t kInvalid = 64;
constexpr std::uint8_t kSpace = 65;
constexpr std::uint8_t kPadding = 66;

constexpr std::array<std::uint8_t, 256> kDigits = [] {
  std::array<std::uint8_t, 256> digits{};
  digits.fill(kInvalid);
  for (std::uint8_t i = 0; i < 64; ++i) {
    digits[kAlphabet[i]] = i;
  }
  digits['-'] = 62;
  digits['_'] = 63;
  digits[' '] = digits['\t'] = digits['\r'] = digits['\n'] = kSpace;
  digits['='] = kPadding;
  return digits;
}();

}  // namespace

std::string to_hex(std::string_view bytes) {
  return boost::algorithm::hex_lower(std::string(bytes));
}

std::optional<std::string> from_hex(std::string_view text) {
  try {
    return boost::algorithm::unhex(std::string(text));
  } catch (const boost::algorithm::hex_decode_error&) {
    return std::nullopt;
  }
}

std::string to_base64(std::string_view bytes) {
  std::string text(base64_size(bytes.size()), '=');
  char* out = text.data();
  std::uint32_t bits = 0;
  int bit_count = 0;
  for (const unsigned char byte : bytes) {
    bits = bits << 8 | byte;
    for (bit_count += 8; bit_count >= 6; bit_count -= 6) {
      *out++ = kAlphabet[bits >> (bit_count - 6) & 63];
    }
  }
  if (bit_count > 0) {
    *out = kAlphabet[bits << (6 - bit_count) & 63];
  }
  return text;
}

std::string to_base64_url(std::string_view bytes) {
  std::string text = to_base64(bytes);
  std::erase(text, '=');
  std::replace(text.begin(), text.end(), '+', '-');
  std::replace(text.begin(), text.end(), '/', '_');
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  FunctionSink sink([&](std::string_view piece) { bytes += piece; });
  Base64Decoder decoder(sink);
  try {
    decoder.write(text);
    decoder.finish();
  } catch (const Error&) {
    return std::nullopt;
  }
  return bytes;
}

std::size_t Base64Encoder::read(std::span<char> buffer) {
  if (position_ == text_.size()) {
    // A multiple of three bytes, so that only the last block is padded.
    std::string block(48 << 10, '\0');
    block.resize(read_fully(bytes_, block));
    text_ = to_base64(block);
    position_ = 0;
  }
  const std::size_t count = text_.copy(buffer.data(), buffer.size(), position_);
  position_ += count;
  return count;
}

void Base64Decoder::write(std::string_view text) {
  std::string bytes(text.size(), '\0');
  char* out = bytes.data();
  // Locals, since a write through `out` might change any member for all that the compiler knows.
  auto bits = bits_;
  auto bit_count = bit_count_;
  for (const unsigned char letter : text) {
    const std::uint8_t digit = kDigits[letter];
    if (digit == kInvalid || (digit < kInvalid && padded_)) {
      throw Error("the base64 text holds a stray byte 0x{:02x}", letter);
    }
    if (digit > kInvalid) {
      padded_ = padded_ || digit == kPadding;
      continue;
    }
    bits = bits << 6 | digit;
    bit_count += 6;
    if (bit_count >= 8) {
      bit_count -= 8;
      *out++ = static_cast<char>(bits >> bit_count);
    }
  }
  bits_ = bits;
  bit_count_ = bit_count;
  bytes_.write({bytes.data(), out});
}

void Base64Decoder::finish() const {
  if (bit_count_ == 6) {
    throw Error("the base64 text stops in the middle of a byte");
  }
}

}  // namespace pleat
