#include "topology.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <openmm/CustomBondForce.h>
#include <openmm/HarmonicBondForce.h>

#include "pleat/base/error.h"

namespace pleat::core {
namespace {

constexpr Element kNoElement{"X", 0, 0, 0};
constexpr Element kHydrogen{"H", 1, 1.008, 1.2};
constexpr std::array<Element, 18> kHeavyElements{{
    {"Li", 3, 6.94, 1.82},
    {"C", 6, 12.011, 1.7},
    {"N", 7, 14.007, 1.55},
    {"O", 8, 15.999, 1.52},
    {"F", 9, 18.998, 1.47},
    {"Na", 11, 22.99, 2.27},
    {"Mg", 12, 24.305, 1.73},
    {"P", 15, 30.974, 1.8},
    {"S", 16, 32.06, 1.8},
    {"Cl", 17, 35.45, 1.75},
    {"K", 19, 39.098, 2.75},
    {"Ca", 20, 40.078, 2.31},
    {"Mn", 25, 54.938, 2.0},
    {"Fe", 26, 55.845, 2.0},
    {"Cu", 29, 63.546, 1.4},
    {"Zn", 30, 65.38, 1.39},
    {"Br", 35, 79.904, 1.85},
    {"I", 53, 126.904, 1.98},
}};
constexpr double kWaterMass = 18.015;

/// Mass repartitioning makes a hydrogen as heavy as 4 daltons, and leaves a methyl's carbon with as little as
/// 3.04. So the bonds decide between them: a hydrogen has at most one, or two in rigid water.
bool is_hydrogen(double mass, int bonds) {
  return mass > 0.9 && mass < 4.5 && bonds <= 2;
}

Element heavy_element(double mass) {
  const Element& nearest = *std::ranges::min_element(
      kHeavyElements, {}, [&](const Element& known) { return std::abs(known.mass - mass); });
  return std::abs(nearest.mass - mass) < 0.6 ? nearest : kNoElement;
}

std::vector<std::pair<int, int>> bonded_pairs(const OpenMM::System& system) {
  std::vector<std::pair<int, int>> pairs;
  int first = 0;
  int second = 0;
  double ignored = 0;
  std::vector<double> parameters;
  for (int i = 0; i < system.getNumConstraints(); ++i) {
    system.getConstraintParameters(i, first, second, ignored);
    pairs.emplace_back(std::minmax(first, second));
  }
  for (int f = 0; f < system.getNumForces(); ++f) {
    const auto* harmonic = dynamic_cast<const OpenMM::HarmonicBondForce*>(&system.getForce(f));
    for (int i = 0; harmonic != nullptr && i < harmonic->getNumBonds(); ++i) {
      double length_nm = 0;
      harmonic->getBondParameters(i, first, second, length_nm, ignored);
      // Longer ones are Urey-Bradley terms or restraints.
      if (length_nm < 0.21) {
        pairs.emplace_back(std::minmax(first, second));
      }
    }
    const auto* custom = dynamic_cast<const OpenMM::CustomBondForce*>(&system.getForce(f));
    for (int i = 0;
         custom != nullptr && custom->getName().starts_with("AmoebaBond") && i < custom->getNumBonds(); ++i) {
      custom->getBondParameters(i, first, second, parameters);
      pairs.emplace_back(std::minmax(first, second));
    }
  }
  std::ranges::sort(pairs);
  pairs.erase(std::ranges::unique(pairs).begin(), pairs.end());
  return pairs;
}

bool is_water(const Topology& topology, const std::vector<int>& molecule) {
  const auto hydrogens =
      std::ranges::count_if(molecule, [&](int atom) { return topology.elements[atom].number == 1; });
  return hydrogens == 2 && std::abs(topology.mass_of(molecule) - kWaterMass) < 0.1;
}

}  // namespace

double Topology::mass_of(const std::vector<int>& molecule) const {
  double mass = 0;
  for (const int atom : molecule) {
    mass += masses[atom];
  }
  return mass;
}

Topology infer_topology(const OpenMM::System& system, std::vector<std::vector<int>> molecules) {
  Topology topology{.molecules = std::move(molecules)};
  const int atoms = system.getNumParticles();
  for (int atom = 0; atom < atoms; ++atom) {
    topology.masses.push_back(system.getParticleMass(atom));
  }
  const std::vector<std::pair<int, int>> pairs = bonded_pairs(system);
  std::vector<int> bond_counts(atoms);
  for (const auto& [first, second] : pairs) {
    ++bond_counts[first];
    ++bond_counts[second];
  }
  const auto hydrogen = [&](int atom) {
    return topology.masses[atom] < 3 ? topology.masses[atom] > 0.9
                                     : is_hydrogen(topology.masses[atom], bond_counts[atom]);
  };

  std::vector<double> natural = topology.masses;
  for (const auto& [first, second] : pairs) {
    if (hydrogen(first) && hydrogen(second)) {
      continue;
    }
    topology.bonds.emplace_back(first, second);
    if (hydrogen(first) || hydrogen(second)) {
      const auto [light, heavy] = hydrogen(first) ? std::pair(first, second) : std::pair(second, first);
      natural[heavy] += topology.masses[light] - kHydrogen.mass;
    }
  }
  for (int atom = 0; atom < atoms; ++atom) {
    topology.elements.push_back(hydrogen(atom) ? kHydrogen : heavy_element(natural[atom]));
  }
  return topology;
}

std::vector<int> select_atoms(const Topology& topology, const unitfile::AtomSelection& selection,
                              std::string_view option) {
  const int atoms = static_cast<int>(topology.masses.size());
  if (const auto absent = std::ranges::lower_bound(selection.indices, atoms);
      absent != selection.indices.end()) {
    throw Error("core.xml: {} names atom {}, but the atoms are numbered from 0 to {}", option, *absent,
                atoms - 1);
  }
  std::vector<bool> left_out(atoms);
  for (const std::vector<int>& molecule : topology.molecules) {
    if (selection.solute && is_water(topology, molecule)) {
      for (const int atom : molecule) {
        left_out[atom] = true;
      }
    }
  }
  std::vector<int> selected;
  for (const std::int64_t atom : selection.among(atoms)) {
    if (!left_out[atom]) {
      selected.push_back(static_cast<int>(atom));
    }
  }
  if (selected.empty()) {
    throw Error("core.xml: {} and its bounds select none of the {} atoms", option, atoms);
  }
  return selected;
}

}  // namespace pleat::core
