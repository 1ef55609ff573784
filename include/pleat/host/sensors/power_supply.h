// Where the machine's power comes from.
#pragma once

#include <filesystem>

namespace pleat::host {

struct PowerSupply {
  /// One that can run the machine: a UPS counts, and a mouse's does not.
  bool has_battery = false;
  bool on_battery = false;

  bool operator==(const PowerSupply&) const = default;
};

/// Goes by each supply's type and scope, never its name. Firmware can take a second to answer.
PowerSupply read_power_supply(const std::filesystem::path& sysfs_root);

}  // namespace pleat::host
