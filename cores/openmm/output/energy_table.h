// The rows of energies.csv. docs/energies.md describes the columns.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "simulation/simulation.h"

namespace pleat::core {

class EnergyTable {
 public:
  enum class Header { kWith, kWithout };

  EnergyTable(const unitfile::EnergySettings& settings, const OpenMM::System& system);

  /// `variables` are a CustomIntegrator's.
  std::string row(const Energies& energies, const std::map<std::string, double>& variables,
                  Header header) const;

 private:
  using Cells = std::vector<std::pair<std::string, double>>;
  Cells named_cells(const Energies& energies, const std::map<std::string, double>& variables) const;

  const unitfile::EnergySettings& settings_;
  std::vector<std::string> state_columns_;
  std::vector<double> dispersion_changes_;
  int degrees_of_freedom_;
};

}  // namespace pleat::core
