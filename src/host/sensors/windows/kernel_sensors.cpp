// Here only NVML is read.
#include "pleat/host/desktop/programs.h"

#include "sensors/card_sensors.h"

namespace pleat::host {

const char* CardSensors::why_no_kernel_sensors() {
  return "on Windows, Pleat reads only NVIDIA's cards";
}

void CardSensors::read_kernel_sensors(SensorReading& /*reading*/, MonoTime /*now*/) {}

void CardSensors::read_kernel_load(SensorReading& reading, MonoTime /*now*/) {
  reading.why_others_hidden = why_no_kernel_sensors();
}

bool CardSensors::is_visible(int /*pid*/) const {
  return true;
}

bool CardSensors::is_ours(int pid) const {
  return descends_from(pid, roots_.own_pid);
}

}  // namespace pleat::host
