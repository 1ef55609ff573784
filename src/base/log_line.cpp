#include "pleat/base/log_line.h"

#include <algorithm>
#include <array>

#include "pleat/base/text.h"

namespace pleat::log {
namespace {

// In a shape, # is a digit, % a hexadecimal digit, and @ a run of digits.
constexpr auto kDaemonPhrases =
    std::to_array<std::string_view>({"Starting", "Cleaning up", "FahCore returned", "Sending unit results",
                                     "Requesting new work unit", "Too many errors", "WU##", "FS##"});
constexpr auto kCorePhrases = std::to_array<std::string_view>(
    {"Project:", "Completed ", "Version", "  Using ", "Folding@home Core Shutdown"});

/// Removes a start of that shape, if there is one.
bool take(std::string_view& text, std::string_view shape) {
  std::string_view rest = text;
  for (const char wanted : shape) {
    const std::string_view allowed = wanted == '#' || wanted == '@' ? "0123456789"
                                     : wanted == '%'                ? "0123456789abcdefABCDEF"
                                                                    : std::string_view(&wanted, 1);
    const std::size_t run = std::min(rest.find_first_not_of(allowed), rest.size());
    if (run == 0) {
      return false;
    }
    rest.remove_prefix(wanted == '@' ? run : 1);
  }
  text = rest;
  return true;
}

bool begins(std::string_view text, std::string_view shape) {
  return take(text, shape);
}

bool begins_with_any(std::string_view text, const auto& shapes) {
  return std::ranges::any_of(shapes, [&](std::string_view shape) { return begins(text, shape); });
}

std::optional<int> take_label(std::string_view& text, std::string_view shape) {
  const std::string_view before = text;
  return take(text, shape) ? parse_number<int>(before.substr(2, before.size() - text.size() - 3))
                           : std::nullopt;
}

Level take_level(std::string_view& text) {
  return take(text, "ERROR:") ? Level::kError : take(text, "WARNING:") ? Level::kWarning : Level::kInfo;
}

Line parse_labels(std::string_view text) {
  Line line;
  line.unit = take_label(text, "WU@:");
  line.slot = take_label(text, "FS@:");
  line.from_core = line.slot && take(text, "0x%%:");
  line.text = text;
  return line;
}

/// A core may give its own progress, in the right shape, but not speak for the daemon.
bool is_out_of_place(std::string_view core_text) {
  return begins_with_any(core_text, kDaemonPhrases) ||
         (core_text.starts_with("Project:") && !begins(core_text, "Project: @ (Run @, Clone @, Gen @)")) ||
         (core_text.starts_with("Completed ") && !begins(core_text, "Completed @ out of @ steps"));
}

}  // namespace

Line parse_line(std::string_view line) {
  take(line, "####-##-##:");
  take(line, "##:##:##:");
  const Level level = take_level(line);
  Line parsed = parse_labels(line);
  std::string_view text = parsed.text;
  parsed.level = std::max(level, parsed.from_core ? take_level(text) : level);
  return parsed;
}

std::string defuse(std::string_view message) {
  const std::string safe = printable(message);
  const Line line = parse_labels(safe);
  std::string result = safe.substr(0, safe.size() - line.text.size());
  if (line.from_core && is_out_of_place(line.text)) {
    result += ' ';
  }
  for (std::string_view rest = line.text; !rest.empty(); rest.remove_prefix(1)) {
    result += rest.front();
    if (rest.front() == ':' &&
        (begins_with_any(rest.substr(1), kDaemonPhrases) || begins_with_any(rest.substr(1), kCorePhrases))) {
      result += ' ';
    }
  }
  return result;
}

}  // namespace pleat::log
