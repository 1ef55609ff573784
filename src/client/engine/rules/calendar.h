// Lays a weekly schedule over real time. It follows the local clock, so when daylight saving skips an hour
// that hour's part of a window is lost, and when it repeats one that part comes twice.
#pragma once

#include <optional>
#include <string>

#include "pleat/client/config/desktop.h"
#include "pleat/host/desktop/time_zone.h"

namespace pleat::engine {

inline constexpr Duration kWeek = std::chrono::weeks(1);

class Calendar {
 public:
  /// Keeps references to both.
  Calendar(const config::Schedule& schedule, const host::TimeZone& zone) : schedule_(schedule), zone_(zone) {}

  bool is_open(WallTime time) const { return stretch_from(time).open; }
  /// When it next opens or closes; nothing if it is always open.
  std::optional<WallTime> next_change(WallTime time) const;
  Duration open_time(WallTime from, WallTime to) const;
  /// "Mon 22:00"
  std::string local_time(WallTime time) const;

 private:
  /// A time over which neither the schedule nor the zone changes.
  struct Stretch {
    bool open = false;
    WallTime end;
  };

  Stretch stretch_from(WallTime time) const;
  Duration offset_at(WallTime time) const;

  const config::Schedule& schedule_;
  const host::TimeZone& zone_;
};

}  // namespace pleat::engine
