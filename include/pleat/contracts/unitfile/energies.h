// The table that energyFreq asks for. docs/energies.md describes its columns.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/contracts/unitfile/review.h"
#include "pleat/contracts/unitfile/settings.h"

namespace pleat::unitfile {

/// It has a row for each multiple of the interval but step 0, as a trajectory has frames.
inline constexpr const char* kEnergiesFile = "energies.csv";
/// Every table begins with these, and ends with state_columns().
inline constexpr std::string_view kLeadingEnergyColumns = "step,time,potential,kinetic,temperature,volume";

/// "KIND(NAME)", with nothing that a CSV file would have to quote.
std::string energy_column(std::string_view kind, std::string_view name);
/// Those of the reduced potentials, as in "u(lambda_a=0.5 lambda_b=1)".
std::vector<std::string> state_columns(const EnergySettings& energies);

/// The listed state that the parameters are at, if any. They must include those of the states.
std::optional<std::size_t> find_state(const EnergySettings& energies,
                                      const std::map<std::string, double>& parameters);

/// Adds what the other inputs decide, and returns warnings for the researcher. Throws, naming `core_file`, if
/// the table cannot be made.
std::vector<std::string> complete_energies(EnergySettings& energies, const Review& review,
                                           const fs::path& core_file);

}  // namespace pleat::unitfile
