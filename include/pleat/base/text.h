// Small operations on text.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pleat {

std::string_view trim(std::string_view text);
/// Lowers ASCII letters only.
std::string to_lower(std::string_view text);
/// Splits at any of `separators`, leaving out empty parts.
std::vector<std::string> split(std::string_view text, std::string_view separators = " \t\r\n");
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Makes text from outside safe for one line of a log or terminal: control characters, line separators and
/// bytes that are not UTF-8 become `\xNN`, and text past `limit` bytes becomes "...".
std::string printable(std::string_view text, std::size_t limit = 2000);

/// "20.60MiB"
std::string format_size(std::uint64_t bytes);

/// The candidate that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> closest_match(std::string_view word, const std::vector<std::string>& candidates);

/// Reads the whole of `text` as a decimal number.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the end is passed too.
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

/// Accepts true, t, 1, yes, y and false, f, 0, no, n in any case.
std::optional<bool> parse_bool(std::string_view text);

/// Orders dotted versions by their numbers, so that "12.10" follows "12.9": negative, zero or positive.
int compare_versions(std::string_view left, std::string_view right);

}  // namespace pleat
