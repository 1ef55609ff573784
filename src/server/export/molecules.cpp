#include "molecules.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/xml.h"

namespace pleat::server {
namespace {

using unitfile::XmlElement;
using Bond = std::pair<std::int64_t, std::int64_t>;

class BondReader {
 public:
  void visit(const XmlElement& element) {
    const std::string& name = element.name();
    if (element.is_item_of("Particles")) {
      masses.push_back(element.number("mass"));
    } else if (element.path.size() == 4 && element.path[1] == "Particles") {
      // A virtual site.
      bonds.emplace_back(std::ssize(masses) - 1, index_in(element, "p1"));
    } else if (name == "Force" && element.find("type") != nullptr) {
      force_ = element.type();
      periodic = periodic || is_periodic(element);
    } else if (element.is_item_of("Constraints") || (name == "Bond" && force_ == "HarmonicBondForce") ||
               (name == "Particle" && force_ == "DrudeForce")) {
      bonds.emplace_back(index_in(element, "p1"), index_in(element, "p2"));
    } else if (name == "Bond" && force_ == "CustomBondForce") {
      custom_bonds.emplace_back(index_in(element, "p1"), index_in(element, "p2"));
    }
  }

  std::vector<double> masses;
  std::vector<Bond> bonds;
  /// These may be long restraints, so they count only between atoms that nothing else joins.
  std::vector<Bond> custom_bonds;
  bool periodic = false;

 private:
  static std::int64_t index_in(const XmlElement& element, const char* name) {
    return parse_number<std::int64_t>(trim(element.text(name))).value_or(-1);
  }

  bool is_periodic(const XmlElement& force) const {
    // AMOEBA's forces have no method that is cut off but not periodic.
    const double first_periodic = force_.starts_with("Amoeba") || force_.starts_with("Hippo") ? 1 : 2;
    return force.maybe_number("usesPeriodic") == 1 ||
           force.maybe_number("method").value_or(force.maybe_number("nonbondedMethod").value_or(0)) >=
               first_periodic;
  }

  std::string force_;
};

/// Each atom's neighbours, with no bond that would close a ring.
std::vector<std::vector<std::int64_t>> spanning_forest(const BondReader& system) {
  const std::int64_t atoms = std::ssize(system.masses);
  std::vector<std::int64_t> leaders(atoms);
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](std::int64_t atom) {
    while (leaders[atom] != atom) {
      atom = leaders[atom] = leaders[leaders[atom]];
    }
    return atom;
  };
  std::vector<std::vector<std::int64_t>> neighbours(atoms);
  for (const std::vector<Bond>* bonds : {&system.bonds, &system.custom_bonds}) {
    for (const auto& [first, second] : *bonds) {
      if (std::min(first, second) >= 0 && std::max(first, second) < atoms &&
          leader_of(first) != leader_of(second)) {
        leaders[leader_of(second)] = leader_of(first);
        neighbours[first].push_back(second);
        neighbours[second].push_back(first);
      }
    }
  }
  return neighbours;
}

}  // namespace

std::vector<std::int64_t> Molecules::solute() const {
  std::vector<std::int64_t> atoms;
  for (const Molecule& molecule : all) {
    for (std::size_t i = 0; !molecule.is_water && i < molecule.links.size(); ++i) {
      atoms.push_back(molecule.links[i].atom);
    }
  }
  std::ranges::sort(atoms);
  return atoms;
}

Molecules read_molecules(const archive::Member& system) {
  // Ammonium has 18.04.
  constexpr double kWaterMass = 18.01;
  constexpr double kMassSlack = 0.02;
  BondReader reader;
  ContentReader bytes(system.content);
  unitfile::read_xml(bytes, archive::compression_of(system.path),
                     {.name = system.path, .kind = "System", .values = unitfile::Values::kUnchecked},
                     [&](const XmlElement& element) { reader.visit(element); });
  const std::vector<std::vector<std::int64_t>> neighbours = spanning_forest(reader);
  Molecules molecules{.periodic = reader.periodic};
  std::vector<bool> seen(neighbours.size());
  for (std::int64_t first = 0; first < std::ssize(neighbours); ++first) {
    if (seen[first]) {
      continue;
    }
    std::vector<Molecule::Link> links{{first}};
    double mass = 0;
    for (std::size_t i = 0; i < links.size(); ++i) {
      const auto [atom, parent] = links[i];
      seen[atom] = true;
      mass += reader.masses[atom];
      for (const std::int64_t neighbour : neighbours[atom]) {
        if (neighbour != parent) {
          links.push_back({neighbour, atom});
        }
      }
    }
    const bool is_water = links.size() >= 3 && std::abs(mass - kWaterMass) <= kMassSlack;
    molecules.all.push_back({std::move(links), is_water});
  }
  return molecules;
}

}  // namespace pleat::server
