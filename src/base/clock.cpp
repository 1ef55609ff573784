#include "pleat/base/clock.h"

#include <algorithm>
#include <sstream>

#include <date/date.h>
#include <fmt/core.h>

namespace pleat {
namespace {

constexpr const char* kIsoFormat = "%Y-%m-%dT%H:%M:%SZ";

}  // namespace

WallTime wall_now() {
  return std::chrono::floor<Duration>(std::chrono::system_clock::now());
}

MonoTime mono_now() {
  return std::chrono::floor<Duration>(std::chrono::steady_clock::now());
}

std::string format_time(WallTime time, const char* format) {
  return date::format(format, std::chrono::floor<std::chrono::seconds>(time));
}

std::string format_iso(WallTime time) {
  return format_time(time, kIsoFormat);
}

std::optional<WallTime> parse_iso(std::string_view text) {
  // The library would take "nan" for the seconds.
  if (text.find_first_not_of("0123456789-:TZ") != std::string_view::npos) {
    return std::nullopt;
  }
  std::istringstream input{std::string(text)};
  WallTime time;
  input >> date::parse(kIsoFormat, time);
  // Parsing takes short numbers and fractions, and ignores what follows.
  return input && format_iso(time) == text ? std::optional(time) : std::nullopt;
}

std::string format_duration(Duration duration) {
  const auto seconds = std::max<long>(0, std::chrono::ceil<std::chrono::seconds>(duration).count());
  if (seconds >= 86400) {
    return fmt::format("{}d {}h", seconds / 86400, seconds % 86400 / 3600);
  }
  if (seconds >= 3600) {
    return fmt::format("{}h {:02}m", seconds / 3600, seconds % 3600 / 60);
  }
  if (seconds >= 60) {
    return fmt::format("{}m {:02}s", seconds / 60, seconds % 60);
  }
  return fmt::format("{}s", seconds);
}

}  // namespace pleat
