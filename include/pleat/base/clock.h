// Time as plain values. Durations are measured on the monotonic clock; the wall clock only names moments.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace pleat {

using Duration = std::chrono::milliseconds;
using WallTime = std::chrono::sys_time<Duration>;
/// Never jumps, and stands still while the machine is suspended.
using MonoTime = std::chrono::time_point<std::chrono::steady_clock, Duration>;

WallTime wall_now();
MonoTime mono_now();

/// Formats in UTC, with the conversions of strftime.
std::string format_time(WallTime time, const char* format);
/// "2026-01-31T23:59:00Z"
std::string format_iso(WallTime time);
std::optional<WallTime> parse_iso(std::string_view text);

/// The two largest parts, for people: "26s", "2h 24m", "3d 4h".
std::string format_duration(Duration duration);

}  // namespace pleat
