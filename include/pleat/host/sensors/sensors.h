// A card's temperature, power and load. They are read in a child process, because NVML is a GPU driver and
// because a sick card can make a read of sysfs hang.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pleat/host/sensors/sensor_reading.h"
#include "pleat/system/io/process.h"

namespace pleat::host {

struct SensedCard {
  /// The caller's name for it, which comes back with each reading.
  int key = 0;
  std::string vendor;
  std::string uuid;
  std::string pci;
  /// Whether to measure the load from other programs, which costs more.
  bool load = false;

  bool operator==(const SensedCard&) const = default;
};

/// A child that writes a line for each card to its standard output once a second, until it is killed. It is
/// this same program, which must call run_probe_if_asked(). The caller's descendants, and the MPS
/// servers that Pleat starts, are not other programs.
io::ProcessSpec sensor_process(const std::vector<SensedCard>& cards, const fs::path& sysfs_root);

/// The card's key and its reading.
std::optional<std::pair<int, SensorReading>> decode_reading(std::string_view line);

}  // namespace pleat::host
