#include <array>
#include <ctime>

#include "pleat/host/desktop/time_zone.h"

namespace pleat::host {

LocalZone local_zone_at(WallTime time) {
  const std::time_t moment = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm local{};
  std::array<char, 256> name{};
  if (localtime_s(&local, &moment) != 0) {
    return {};
  }
  std::strftime(name.data(), name.size(), "%Z", &local);
  return {name.data(), std::chrono::seconds(_mkgmtime(&local) - moment)};
}

}  // namespace pleat::host
