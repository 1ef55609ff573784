#include "final_energies.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/energies.h"
#include "pleat/contracts/unitfile/state.h"

#include "formats/result_tables.h"

namespace pleat::server {
namespace {

constexpr double kNoEnergy = std::numeric_limits<double>::quiet_NaN();

double recorded_potential(const archive::Member& state) {
  std::optional<double> potential;
  unitfile::read_state(
      state,
      {.name = state.path,
       .kind = "State",
       .values = unitfile::Values::kUnchecked,
       .is_enough = [&] { return potential.has_value(); }},
      [&](const unitfile::XmlElement& element) {
        if (element.path.size() == 2 && element.name() == "Energies") {
          potential = element.maybe_number("PotentialEnergy");
        }
      },
      [](const auto&...) {});
  return potential.value_or(kNoEnergy);
}

std::vector<double> last_potentials(const Content& table, std::size_t states) {
  std::optional<std::size_t> kt_column;
  std::vector<double> potentials(states, kNoEnergy);
  read_rows(table, [&](const Cells& cells) {
    const auto number = [&](std::size_t column) {
      return column < cells.size() ? parse_number<double>(cells[column]).value_or(kNoEnergy) : kNoEnergy;
    };
    if (!kt_column) {
      kt_column = std::ranges::find(cells, "kT") - cells.begin();
      return;
    }
    for (std::size_t state = 0; state < states; ++state) {
      potentials[state] = number(cells.size() - states + state) * number(*kt_column);
    }
  });
  return potentials;
}

}  // namespace

FinalEnergies read_final_energies(const archive::Member& state, const unitfile::EnergySettings& settings,
                                  const std::function<Content(const char* name)>& open) {
  const bool has_states = settings.interval > 0 && !settings.states.empty();
  return {recorded_potential(state),
          has_states ? last_potentials(open(unitfile::kEnergiesFile), settings.states.size())
                     : std::vector<double>()};
}

bool potentials_agree(double first, double second, double tolerance) {
  // Each platform picks its own PME grid.
  constexpr double kShare = 1e-3;
  return std::abs(first - second) <= 2 * tolerance + kShare * std::min(std::abs(first), std::abs(second));
}

std::optional<std::string> find_discrepancy(const FinalEnergies& claimed, const FinalEnergies& found,
                                            double tolerance) {
  // So far above the lowest state, atoms overlap, and single precision may overflow. No estimator heeds it.
  constexpr double kClash = 1000;
  constexpr double kShare = 0.01;
  if (!potentials_agree(claimed.potential, found.potential, tolerance)) {
    return fmt::format("its last state has a potential energy of {:.6g} kJ/mol, and not {:.6g}",
                       found.potential, claimed.potential);
  }
  const auto lowest = static_cast<std::size_t>(
      std::ranges::min_element(found.at_states, {},
                               [](double energy) { return std::isnan(energy) ? HUGE_VAL : energy; }) -
      found.at_states.begin());
  for (std::size_t state = 0; state < found.at_states.size(); ++state) {
    const double gap = found.at_states[state] - found.at_states[lowest];
    const double claimed_gap = claimed.at_states[state] - claimed.at_states[lowest];
    if ((gap < kClash || claimed_gap < kClash) &&
        !(std::abs(gap - claimed_gap) <= 2 * tolerance + kShare * gap)) {
      return fmt::format("state {} lies {:.6g} kJ/mol above state {} at its last step, and not {:.6g}", state,
                         gap, lowest, claimed_gap);
    }
  }
  return std::nullopt;
}

}  // namespace pleat::server
