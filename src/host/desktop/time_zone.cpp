#include "pleat/host/desktop/time_zone.h"

#include <ctime>

#include <fmt/core.h>

namespace pleat::host {
namespace {

using std::chrono::seconds;

/// No zone changes its offset and changes it back within this.
constexpr std::time_t kStride = 3L * 24 * 3600;
constexpr std::time_t kYear = 366L * 24 * 3600;

seconds offset_at(std::time_t time) {
  return local_zone_at(WallTime(seconds(time))).offset;
}

}  // namespace

std::string name_time_zone(WallTime time) {
  const LocalZone zone = local_zone_at(time);
  const auto minutes = std::abs(zone.offset.count()) / 60;
  return zone.name == "UTC" ? zone.name
                            : fmt::format("{}, UTC{}{:02}:{:02}", zone.name,
                                          zone.offset.count() < 0 ? '-' : '+', minutes / 60, minutes % 60);
}

TimeZone read_time_zone(WallTime from) {
  tzset();
  const std::time_t start = std::chrono::floor<seconds>(from).time_since_epoch().count();
  seconds offset = offset_at(start);
  TimeZone zone{{{WallTime::min(), offset}}};
  for (std::time_t before = start; before < start + kYear;) {
    std::time_t after = before + kStride;
    if (offset_at(after) != offset) {
      while (after - before > 1) {
        const std::time_t middle = before + (after - before) / 2;
        (offset_at(middle) == offset ? before : after) = middle;
      }
      zone.offsets[WallTime(seconds(after))] = offset = offset_at(after);
    }
    before = after;
  }
  return zone;
}

}  // namespace pleat::host
