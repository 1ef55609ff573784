// Reads one card, through NVML or through the kernel.
#pragma once

#include <map>
#include <optional>

#include "pleat/host/sensors/sensors.h"
#include "pleat/system/gpuapi/nvml.h"

namespace pleat::host {

struct SensorRoots {
  fs::path sysfs = "/sys";
  fs::path proc = "/proc";
  int own_pid = 0;
};

class CardSensors {
 public:
  CardSensors(SensedCard card, SensorRoots roots);

  /// Rates are taken since the last call.
  SensorReading read(MonoTime now);

 private:
  /// How long one client has kept one engine busy, and the clock that this is counted by.
  struct Counter {
    double busy = 0;
    double clock = 0;
  };
  /// By engine and client.
  using Counters = std::map<std::pair<std::string, std::string>, Counter>;

  void read_nvml_load(SensorReading& reading);

  // Each system's.
  static const char* why_no_kernel_sensors();
  void read_kernel_sensors(SensorReading& reading, MonoTime now);
  void read_kernel_load(SensorReading& reading, MonoTime now);
  void add_counters(const fs::path& fdinfo, MonoTime now, Counters& counters) const;
  bool is_visible(int pid) const;
  bool is_ours(int pid) const;

  SensedCard card_;
  SensorRoots roots_;
  std::optional<gpuapi::NvmlCard> nvml_;
  std::string why_no_nvml_;
  std::optional<std::pair<MonoTime, double>> last_energy_j_;
  Counters counters_;
  int readings_with_strangers_ = 0;
};

/// The child's end of sensor_process().
std::optional<int> run_sensors_if_asked(int argc, char** argv);

}  // namespace pleat::host
