#include "pleat/base/clock.h"

#include <algorithm>
#include <array>
#include <ctime>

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
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 256> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

std::string format_iso(WallTime time) {
  return format_time(time, kIsoFormat);
}

std::optional<WallTime> parse_iso(std::string_view text) {
  const std::string terminated(text);
  std::tm parts{};
  if (strptime(terminated.c_str(), kIsoFormat, &parts) == nullptr) {
    return std::nullopt;
  }
  const WallTime time{std::chrono::seconds(timegm(&parts))};
  // strptime takes 31 February and ignores what follows.
  return format_iso(time) == text ? std::optional(time) : std::nullopt;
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
