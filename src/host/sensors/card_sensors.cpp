#include "card_sensors.h"

#include <algorithm>

#include "pleat/base/error.h"

namespace pleat::host {
namespace {

/// A process that has just ended is unknown for a reading or two.
constexpr int kReadingsUntilStrangersCount = 5;

}  // namespace

CardSensors::CardSensors(SensedCard card, SensorRoots roots)
    : card_(std::move(card)), roots_(std::move(roots)) {}

SensorReading CardSensors::read(MonoTime now) {
  if (card_.vendor == "nvidia" && !nvml_) {
    try {
      nvml_.emplace(card_.uuid, card_.pci);
    } catch (const Error& error) {
      why_no_nvml_ = error.what();
    }
  }
  SensorReading reading;
  if (nvml_) {
    reading = {.temperature_c = nvml_->temperature_c(), .power_w = nvml_->power_w()};
  }
  read_kernel_sensors(reading, now);
  if (!reading.temperature_c) {
    reading.why_no_temperature = nvml_                  ? "NVML reports no temperature for it"
                                 : why_no_nvml_.empty() ? why_no_kernel_sensors()
                                                        : why_no_nvml_;
  }
  if (card_.load) {
    card_.vendor == "nvidia" ? read_nvml_load(reading) : read_kernel_load(reading, now);
  }
  return reading;
}

void CardSensors::read_nvml_load(SensorReading& reading) {
  const std::optional<std::map<int, double>> loads = nvml_ ? nvml_->load_by_process() : std::nullopt;
  if (!loads) {
    reading.why_others_hidden = nvml_ ? "NVML does not report this card's load by process" : why_no_nvml_;
    return;
  }
  double others = 0;
  bool strangers = false;
  for (const auto& [pid, percent] : *loads) {
    // In a container NVML gives the host's numbers, so an unknown process may well be our own core.
    if (!is_visible(pid)) {
      strangers = true;
    } else if (!is_ours(pid)) {
      others += percent;
    }
  }
  reading.others_percent = std::min(others, 100.0);
  readings_with_strangers_ = strangers ? readings_with_strangers_ + 1 : 0;
  if (readings_with_strangers_ >= kReadingsUntilStrangersCount) {
    reading.why_others_hidden = "the driver names processes that pleatd cannot see, as in a container";
  }
}

}  // namespace pleat::host
