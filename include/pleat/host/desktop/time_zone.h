// The local time zone as plain data, so that code which reads no clock or file can use it.
#pragma once

#include <chrono>
#include <map>
#include <string>

#include "pleat/base/clock.h"

namespace pleat::host {

struct TimeZone {
  /// How far the local clock is ahead of UTC, from each moment at which that changes.
  std::map<WallTime, std::chrono::seconds> offsets{{WallTime::min(), std::chrono::seconds(0)}};

  bool operator==(const TimeZone&) const = default;
};

struct LocalZone {
  std::string name = "UTC";
  std::chrono::seconds offset{};
};

LocalZone local_zone_at(WallTime time);

/// What TZ or the system's setting says now about the year that follows `from`.
TimeZone read_time_zone(WallTime from);

/// The zone that is in force at that time, as "CET, UTC+01:00".
std::string name_time_zone(WallTime time);

}  // namespace pleat::host
