#include "pleat/contracts/unitfile/energies.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::unitfile {
namespace {

std::string plain_name(std::string_view name) {
  std::string plain(name);
  std::ranges::replace_if(
      plain, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return plain;
}

void require_parameter(const std::string& name, const Review& review, const fs::path& core_file) {
  if (review.parameters.contains(name)) {
    return;
  }
  std::vector<std::string> known;
  known.reserve(review.parameters.size());
  for (const auto& [other, value] : review.parameters) {
    known.push_back(other);
  }
  throw Error("{}: energyStates names '{}', which is no force's global parameter. The system has {}",
              core_file.string(), printable(name, 80), known.empty() ? "none" : printable(join(known, ", ")));
}

void plan_derivatives(EnergySettings& energies, const Review& review, std::vector<std::string>& warnings) {
  for (const auto& [name, left_out] : review.derivatives) {
    energies.derivatives[name] = left_out.empty();
    if (!left_out.empty()) {
      warnings.push_back(
          fmt::format("{} lacks the share of {}, since a force that has the parameter, and any CustomCVForce "
                      "around it, must ask for the derivative. So its column is {}",
                      energy_column("dU/d", name), printable(join(left_out, " and "), 200),
                      energy_column("incomplete_dU/d", name)));
    }
  }
  for (std::size_t i = 0; i < energies.parameters.size() && !review.derivatives.empty(); ++i) {
    const auto differs = [&](const std::vector<double>& state) { return state[i] != energies.states[0][i]; };
    if (!review.derivatives.contains(energies.parameters[i]) &&
        std::ranges::any_of(energies.states, differs)) {
      warnings.push_back(
          fmt::format("no force asks for {}, so thermodynamic integration cannot cross the states that "
                      "differ in it. The reduced potentials can",
                      energy_column("dU/d", energies.parameters[i])));
    }
  }
}

}  // namespace

std::string energy_column(std::string_view kind, std::string_view name) {
  return fmt::format("{}({})", kind, plain_name(name));
}

std::vector<std::string> state_columns(const EnergySettings& energies) {
  std::vector<std::string> columns;
  for (const std::vector<double>& state : energies.states) {
    std::vector<std::string> values;
    values.reserve(state.size());
    for (std::size_t i = 0; i < state.size(); ++i) {
      values.push_back(fmt::format("{}={}", plain_name(energies.parameters[i]), state[i]));
    }
    columns.push_back(fmt::format("u({})", join(values, " ")));
  }
  return columns;
}

std::optional<std::size_t> find_state(const EnergySettings& energies,
                                      const std::map<std::string, double>& parameters) {
  // A GPU may hold a parameter in single precision.
  constexpr double kRounding = 2e-7;
  const auto found = std::ranges::find_if(energies.states, [&](const std::vector<double>& state) {
    return std::ranges::equal(state, energies.parameters, [&](double value, const std::string& name) {
      return std::abs(parameters.at(name) - value) <= kRounding * std::abs(value);
    });
  });
  return found == energies.states.end() ? std::nullopt
                                        : std::optional<std::size_t>(found - energies.states.begin());
}

std::vector<std::string> complete_energies(EnergySettings& energies, const Review& review,
                                           const fs::path& core_file) {
  std::vector<std::string> warnings;
  if (energies.interval == 0) {
    return warnings;
  }
  energies.force_groups = review.dynamics.force_groups;
  if (!energies.kelvin && review.bath_conflict.empty()) {
    energies.kelvin = review.temperature;
  }
  for (const std::string& name : energies.parameters) {
    require_parameter(name, review, core_file);
  }
  if (!energies.states.empty() && !energies.kelvin) {
    throw Error("{}: reduced potentials need a temperature, and {}. Add <energyTemperature v='KELVIN'/>",
                core_file.string(),
                !review.bath_conflict.empty()          ? review.bath_conflict
                : review.dynamics.temperatures.empty() ? "there is no thermostat or barostat"
                                                       : "the thermostats differ");
  }
  if (!energies.states.empty() && !find_state(energies, review.parameters)) {
    warnings.emplace_back("the run begins at none of the energyStates, so its rows will have the state -1");
  }
  if (!review.repeated_derivative.empty()) {
    throw Error("{}: the table of energies would be wrong, since {}. Ask once", core_file.string(),
                review.repeated_derivative);
  }
  plan_derivatives(energies, review, warnings);
  return warnings;
}

}  // namespace pleat::unitfile
