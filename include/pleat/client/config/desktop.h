// The options for sharing a machine. Each parser throws an Error that gives an example.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/clock.h"

namespace pleat::config {

/// Weekly windows, as times since Monday 00:00 on the local clock.
struct Schedule {
  struct Window {
    std::chrono::minutes begin;
    std::chrono::minutes end;

    auto operator<=>(const Window&) const = default;
  };

  /// In order, apart from each other, and within the week. None means always.
  std::vector<Window> windows;

  bool operator==(const Schedule&) const = default;
};

/// When, and how hard, a slot may fold.
struct Rules {
  /// `power` leaves this slot out.
  bool switched_off = false;
  int usage_percent = 100;
  /// While someone is at the machine, if it is lower.
  int active_usage_percent = 100;
  std::optional<int> max_temperature_c;
  Schedule schedule;
  std::vector<std::string> pause_for;
  /// The load from other programs at which the GPU is left to them.
  std::optional<int> yield_percent;
  bool only_when_idle = false;
  Duration idle_time{};
  bool pause_on_battery = false;
  bool block_sleep = false;

  bool watches_presence() const { return only_when_idle || active_usage_percent < usage_percent; }
  bool operator==(const Rules&) const = default;
};

/// "Mon-Fri 22:00-07:00; Sat,Sun". A window belongs to the day on which it begins.
Schedule parse_schedule(std::string_view text);

/// Bytes a second, from "500K" or "2M"; 0 for no limit.
std::uint64_t parse_rate(std::string_view name, std::string_view text);

/// Names between commas or semicolons. A list with neither may be one name with spaces or several names, so
/// it yields both readings.
std::vector<std::string> parse_program_names(std::string_view text);

/// A program and its arguments. Quotes keep spaces in a word; nothing else is special.
std::vector<std::string> parse_command(std::string_view text);

}  // namespace pleat::config
