#include "pleat/base/text.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>
#include <utf8.h>

namespace pleat {
namespace {

/// The length of the printable UTF-8 character at the start of `text`, or 0.
std::size_t printable_length(std::string_view text) {
  const std::string_view valid = text.substr(0, utf8::find_invalid(text.substr(0, 4)));
  if (valid.empty()) {
    return 0;
  }
  const char* end = valid.begin();
  const char32_t code = utf8::unchecked::next(end);
  const bool controls = (code < 0x20 && code != '\t') || (code >= 0x7f && code < 0xa0);
  const bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return controls || breaks_or_reorders ? 0 : end - valid.begin();
}

std::size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<std::size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : left) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == right[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') {
      letter += 'a' - 'A';
    }
  }
  return lower;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  std::size_t start = text.find_first_not_of(separators);
  while (start != std::string_view::npos) {
    const std::size_t end = text.find_first_of(separators, start);
    parts.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    text.append(&part == parts.data() ? "" : separator).append(part);
  }
  return text;
}

std::string printable(std::string_view text, std::size_t limit) {
  std::string safe;
  while (!text.empty() && safe.size() < limit) {
    const std::size_t length = printable_length(text);
    if (length == 0) {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    safe += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text.empty() ? safe : safe + "...";
}

std::string format_size(std::uint64_t bytes) {
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB"}) {
    amount /= 1024;
    if (amount < 1024) {
      return bytes < 1024 ? fmt::format("{}B", bytes) : fmt::format("{:.2f}{}", amount, unit);
    }
  }
  return fmt::format("{:.2f}GiB", amount / 1024);
}

std::optional<std::string> closest_match(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string lower = to_lower(word.substr(0, 100));
  std::optional<std::string> closest;
  std::size_t least = lower.size() < 4 ? 2 : 3;
  for (const std::string& candidate : candidates) {
    if (const std::size_t distance = edit_distance(lower, to_lower(candidate)); distance < least) {
      least = distance;
      closest = candidate;
    }
  }
  return closest;
}

std::optional<bool> parse_bool(std::string_view text) {
  const std::string word = to_lower(trim(text));
  if (word == "true" || word == "t" || word == "1" || word == "yes" || word == "y") {
    return true;
  }
  if (word == "false" || word == "f" || word == "0" || word == "no" || word == "n") {
    return false;
  }
  return std::nullopt;
}

int compare_versions(std::string_view left, std::string_view right) {
  const auto numbers = [](std::string_view text) {
    std::vector<std::uint64_t> parts;
    for (const std::string& part : split(text, ".")) {
      parts.push_back(
          parse_number<std::uint64_t>(part.substr(0, part.find_first_not_of("0123456789"))).value_or(0));
    }
    while (!parts.empty() && parts.back() == 0) {
      parts.pop_back();
    }
    return parts;
  };
  const auto order = numbers(left) <=> numbers(right);
  return std::is_lt(order) ? -1 : std::is_gt(order) ? 1 : 0;
}

}  // namespace pleat
