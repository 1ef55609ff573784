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

std::string format_time(WallTime time, const char* format) {
  return date::format(format, std::chrono::floor<std::chrono::seconds>(time));
}

std::string format_iso(WallTime time) {
  return format_time(time, kIsoFormat);
}

std::optional<WallTime> parse_iso(std::string_view text) {
  // The library computes with an unset number if it finds no seconds.
  const auto fits = [](char given, char form) {
    return form == '0' ? given >= '0' && given <= '9' : given == form;
  };
  if (!std::ranges::equal(text, std::string_view("0000-00-00T00:00:00Z"), fits)) {
    return std::nullopt;
  }
  std::istringstream input{std::string(text)};
  WallTime time;
  date::from_stream(input, kIsoFormat, time);
  // Parsing takes times that do not exist, such as a 61st minute.
  return input && format_iso(time) == text ? std::optional(time) : std::nullopt;
}

std::string format_duration(Duration duration) {
  const auto seconds = std::max<std::int64_t>(0, std::chrono::ceil<std::chrono::seconds>(duration).count());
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
