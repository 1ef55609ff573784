#include "pleat/host/sensors/power_supply.h"

#include "gpus/findings.h"

namespace pleat::host {

PowerSupply read_power_supply(const fs::path& sysfs_root) {
  PowerSupply supply;
  bool online = false;
  bool has_adapter = false;
  bool charging = false;
  bool discharging = false;
  for (const std::string& name : names_in(sysfs_root / "class/power_supply")) {
    const auto read = [&](const char* attribute) {
      return read_attribute(sysfs_root / "class/power_supply" / name / attribute);
    };
    const std::string type = read("type");
    if (read("scope") == "Device") {
      continue;
    }
    if (type != "Battery" && type != "UPS") {
      const std::string state = read("online");
      online = online || (!state.empty() && state != "0");
      has_adapter = has_adapter || type == "Mains";
    } else if (read("present") != "0") {
      const std::string status = read("status");
      supply.has_battery = true;
      charging = charging || status == "Charging";
      discharging = discharging || status == "Discharging";
    }
  }
  // An empty USB port proves nothing, since a desktop has those too. An unplugged adapter does, even while
  // the battery still calls itself full.
  supply.on_battery = supply.has_battery && !online && (discharging || (has_adapter && !charging));
  return supply;
}

}  // namespace pleat::host
