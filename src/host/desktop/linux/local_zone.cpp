#include <ctime>

#include "pleat/host/desktop/time_zone.h"

namespace pleat::host {

LocalZone local_zone_at(WallTime time) {
  const std::time_t moment = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm local{};
  return localtime_r(&moment, &local) != nullptr
             ? LocalZone{local.tm_zone, std::chrono::seconds(local.tm_gmtoff)}
             : LocalZone{};
}

}  // namespace pleat::host
