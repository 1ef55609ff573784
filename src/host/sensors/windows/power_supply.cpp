#include "pleat/host/sensors/power_supply.h"

#include "pleat/system/windows/api.h"

namespace pleat::host {

PowerSupply read_power_supply(const fs::path& /*sysfs_root*/) {
  SYSTEM_POWER_STATUS status{};
  // The value for an unknown state has that bit too.
  const bool has_battery =
      GetSystemPowerStatus(&status) != 0 && (status.BatteryFlag & BATTERY_FLAG_NO_BATTERY) == 0;
  return {has_battery, has_battery && status.ACLineStatus == AC_LINE_OFFLINE};
}

}  // namespace pleat::host
