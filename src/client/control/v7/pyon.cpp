#include "pleat/client/control/pyon.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include <fmt/core.h>

#include "pleat/base/encoding.h"

namespace pleat::control {
namespace {

constexpr std::string_view kEscapedLetters = "\"\\\n\r\t\b\f";
constexpr std::string_view kEscapeNames = "\"\\nrtbf";
constexpr std::uint32_t kHighSurrogate = 0xd800;
constexpr std::uint32_t kLowSurrogate = 0xdc00;

/// Returns false for a byte that has to be written as a number.
bool append_plainly(std::string& text, char letter) {
  if (const std::size_t place = kEscapedLetters.find(letter); place != std::string_view::npos) {
    text += {'\\', kEscapeNames[place]};
    return true;
  }
  const bool plain = letter >= ' ' && letter <= '~';
  text.append(plain ? 1 : 0, letter);
  return plain;
}

/// A byte that starts no UTF-8 sequence stands for itself.
std::uint32_t take_code_point(std::string_view& text) {
  const auto first = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(first));
  std::uint32_t code = first & (0xffU >> length);
  bool valid = length >= 2 && length <= 4 && length <= text.size();
  for (std::size_t i = 1; valid && i < length; ++i) {
    valid = (text[i] & 0xc0) == 0x80;
    code = code << 6 | (text[i] & 0x3f);
  }
  valid = valid && code >= 0x80 && code <= 0x10ffff && (code & ~0x7ffU) != kHighSurrogate;
  text.remove_prefix(valid ? length : 1);
  return valid ? code : first;
}

void append_utf8(std::string& text, std::uint32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((more == 0 ? 0 : 0xff80 >> more) | code >> (6 * more));
  for (int i = more - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
  }
}

std::uint32_t take_hex(std::string_view& text, std::size_t digits) {
  std::uint32_t value = 0;
  for (const char byte : from_hex(text.substr(0, digits)).value_or("?")) {
    value = value << 8 | static_cast<unsigned char>(byte);
  }
  text.remove_prefix(std::min(digits, text.size()));
  return value;
}

/// `body` starts after the backslash.
void take_escape(std::string& text, std::string_view& body) {
  const char kind = body.front();
  body.remove_prefix(1);
  if (kind == 'x') {
    text += static_cast<char>(take_hex(body, 2));
  } else if (kind == 'u') {
    std::uint32_t code = take_hex(body, 4);
    if ((code & ~0x3ffU) == kHighSurrogate && body.starts_with("\\u")) {
      body.remove_prefix(2);
      code = 0x10000 + ((code & 0x3ff) << 10 | (take_hex(body, 4) & 0x3ff));
    }
    append_utf8(text, code);
  } else {
    const std::size_t place = kEscapeNames.find(kind);
    text += place == std::string_view::npos ? kind : kEscapedLetters[place];
  }
}

}  // namespace

std::string pyon_message(std::string_view name, std::string_view body) {
  return fmt::format("PyON 1 {}\n{}{}", name, body, kPyonEnd);
}

std::string pyon_string(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const std::uint32_t code = take_code_point(text);
    if (code >= 0x10000) {
      quoted += fmt::format("\\u{:04x}\\u{:04x}", kHighSurrogate + ((code - 0x10000) >> 10),
                            kLowSurrogate + (code & 0x3ff));
    } else if (code >= 0x80 || (code == '-' && quoted.ends_with("--")) ||
               !append_plainly(quoted, static_cast<char>(code))) {
      quoted += fmt::format("\\u{:04x}", code);
    }
  }
  return quoted + '"';
}

std::string pyon_bytes(std::string_view bytes) {
  std::string quoted = "\"";
  for (const char byte : bytes) {
    if (!append_plainly(quoted, byte)) {
      quoted += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
  }
  return quoted + '"';
}

std::optional<PyonText> read_pyon_text(std::string_view output) {
  constexpr std::string_view kStart = "PyON 1 ";
  const std::size_t start = output.starts_with(kStart) ? 0 : output.find("\nPyON 1 ");
  if (start == std::string_view::npos) {
    return std::nullopt;
  }
  output.remove_prefix(output.find(kStart, start) + kStart.size());
  const std::size_t name_end = output.find('\n');
  if (name_end == std::string_view::npos || !output.substr(name_end + 1).starts_with('"')) {
    return std::nullopt;
  }
  PyonText message{.name = std::string(output.substr(0, name_end))};
  for (std::string_view body = output.substr(name_end + 2); !body.empty() && body.front() != '"';) {
    const char letter = body.front();
    body.remove_prefix(1);
    if (letter == '\\' && !body.empty()) {
      take_escape(message.text, body);
    } else {
      message.text += letter;
    }
  }
  return message;
}

}  // namespace pleat::control
