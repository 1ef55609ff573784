#pragma once

#include <optional>
#include <string>

namespace pleat::host {

/// What a card says about itself. Any part may be missing.
struct SensorReading {
  std::optional<double> temperature_c;
  std::optional<double> power_w;
  /// The percentage of the card's time that other programs take.
  std::optional<double> others_percent;
  /// Why there is no temperature.
  std::string why_no_temperature;
  /// Why some or all of the other programs cannot be seen.
  std::string why_others_hidden;
};

}  // namespace pleat::host
