// How a run is to begin, as the command lines of add-project and pleatctl run both say it.
#pragma once

#include "pleat/base/command_line.h"
#include "pleat/contracts/unitfile/review.h"

namespace pleat::unitfile {

struct StartOptions {
  void declare(CommandLine& line) {
    line.flag("--keep-velocities", keep_velocities);
    line.option("--saved-values", [this](const std::string& word) {
      saved_values = one_of("--saved-values", word, {"keep", "drop"}) == "keep" ? SavedValues::kKeep
                                                                                : SavedValues::kDrop;
    });
    line.option("--temperature",
                [this](const std::string& text) { temperature = parse_number<double>(text).value_or(0); });
  }

  /// Throws UsageError.
  void check() const {
    if (temperature && keep_velocities) {
      throw UsageError("give --temperature or --keep-velocities, not both");
    }
    if (temperature && !(*temperature > 0 && *temperature <= 1e5)) {
      throw UsageError("--temperature must be a number in kelvin, above 0 and up to 100000");
    }
  }

  SavedValues saved_values = SavedValues::kRefuse;
  /// In kelvin, for the first velocities.
  std::optional<double> temperature;
  bool keep_velocities = false;
};

}  // namespace pleat::unitfile
