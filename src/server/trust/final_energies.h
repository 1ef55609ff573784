// The energies that a result records for its last state, and whether two hosts' agree.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "pleat/base/archive/tar.h"
#include "pleat/contracts/unitfile/settings.h"

namespace pleat::server {

/// In kJ/mol.
struct FinalEnergies {
  /// NaN if the state records none.
  double potential = 0;
  /// From the last row of the table of energies: at each of the listed states.
  std::vector<double> at_states;
};

/// `open` gives another of the result's files.
FinalEnergies read_final_energies(const archive::Member& state, const unitfile::EnergySettings& settings,
                                  const std::function<Content(const char* name)>& open);

/// `tolerance` is what each host's own state tests allow.
bool potentials_agree(double first, double second, double tolerance);
/// What is wrong with `claimed`, if anything.
std::optional<std::string> find_discrepancy(const FinalEnergies& claimed, const FinalEnergies& found,
                                            double tolerance);

}  // namespace pleat::server
