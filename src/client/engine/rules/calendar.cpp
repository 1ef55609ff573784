#include "calendar.h"

#include <algorithm>

namespace pleat::engine {
namespace {

constexpr WallTime kAMonday{std::chrono::days(4)};
/// Far enough to find a window that daylight saving takes away for one week.
constexpr Duration kSearchLimit = 3 * kWeek;

}  // namespace

Duration Calendar::offset_at(WallTime time) const {
  return std::prev(zone_.offsets.upper_bound(time))->second;
}

Calendar::Stretch Calendar::stretch_from(WallTime time) const {
  if (schedule_.windows.empty()) {
    return {true, WallTime::max()};
  }
  const Duration in_week = ((time + offset_at(time) - kAMonday) % kWeek + kWeek) % kWeek;
  Stretch stretch{false, time + kWeek - in_week};
  for (const auto& [begin, end] : schedule_.windows) {
    if (in_week < end) {
      stretch = {in_week >= begin, time + (in_week >= begin ? end : begin) - in_week};
      break;
    }
  }
  if (const auto shift = zone_.offsets.upper_bound(time); shift != zone_.offsets.end()) {
    stretch.end = std::min(stretch.end, shift->first);
  }
  return stretch;
}

std::optional<WallTime> Calendar::next_change(WallTime time) const {
  const Stretch first = stretch_from(time);
  for (WallTime next = first.end; next < time + kSearchLimit;) {
    const Stretch stretch = stretch_from(next);
    if (stretch.open != first.open) {
      return next;
    }
    next = stretch.end;
  }
  return std::nullopt;
}

Duration Calendar::open_time(WallTime from, WallTime to) const {
  Duration total{};
  while (from < to) {
    const Stretch stretch = stretch_from(from);
    const WallTime end = std::min(stretch.end, to);
    total += stretch.open ? end - from : Duration{};
    from = end;
  }
  return total;
}

std::string Calendar::local_time(WallTime time) const {
  return format_time(time + offset_at(time), "%a %H:%M");
}

}  // namespace pleat::engine
