#include "selection_size.h"

#include <algorithm>
#include <cmath>

namespace pleat::server {
namespace {

/// A heavy atom and the light ones after it that weigh as much as water are taken for it. The light ones are
/// hydrogens, also after mass repartitioning, Drude particles and virtual sites.
std::vector<bool> find_water(const std::vector<float>& masses) {
  constexpr double kHeaviestHydrogen = 4.5;
  constexpr double kWaterDaltons = 18.015;
  std::vector<bool> water;
  while (water.size() < masses.size()) {
    std::size_t end = water.size();
    double mass = masses[end++];
    while (end < masses.size() && masses[end] < kHeaviestHydrogen) {
      mass += masses[end++];
    }
    water.resize(end, end - water.size() >= 3 && std::abs(mass - kWaterDaltons) < 0.1);
  }
  return water;
}

}  // namespace

std::int64_t count_selected(const unitfile::AtomSelection& selection, const std::vector<float>& masses) {
  const std::vector<bool> left_out = selection.solute ? find_water(masses) : std::vector<bool>(masses.size());
  return std::ranges::count_if(selection.among(std::ssize(masses)),
                               [&](std::int64_t atom) { return !left_out[atom]; });
}

}  // namespace pleat::server
