// What a System implies about chemistry. It names no elements or residues, so they are inferred from masses.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include <openmm/System.h>

#include "pleat/contracts/unitfile/settings.h"

namespace pleat::core {

struct Element {
  std::string_view symbol;
  /// 0 for a virtual site, a Drude particle or an unknown mass.
  int number = 0;
  double mass = 0;
  /// Van der Waals, in ångströms.
  double radius = 0;
};

struct Topology {
  std::vector<double> masses;
  std::vector<Element> elements;
  std::vector<std::pair<int, int>> bonds;
  std::vector<std::vector<int>> molecules;

  double mass_of(const std::vector<int>& molecule) const;
};

Topology infer_topology(const OpenMM::System& system, std::vector<std::vector<int>> molecules);

/// The selected atoms, ascending. Throws, naming `option`, if there are none or an index is out of range.
std::vector<int> select_atoms(const Topology& topology, const unitfile::AtomSelection& selection,
                              std::string_view option);

}  // namespace pleat::core
