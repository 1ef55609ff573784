#include "model/bonded.h"

#include <map>

#include <OpenMM.h>
#include <openmm/internal/CMAPTorsionForceImpl.h>

#include "model/custom_bonded.h"
#include "support.h"

namespace pleat::fast {
namespace {

constexpr int kHighestPeriodicity = 32;

void read_bonds(const OpenMM::HarmonicBondForce& force, Bonded& result) {
  TermList list{fmt::format("Internal<2, Harmonic, {}>", force.usesPeriodicBoundaryConditions())};
  std::vector<int> atoms(2);
  for (int i = 0; i < force.getNumBonds(); ++i) {
    double length = 0;
    double k = 0;
    force.getBondParameters(i, atoms[0], atoms[1], length, k);
    list.add(atoms, {to_word(length), to_word(k)});
  }
  result.lists.push_back(std::move(list));
}

void read_angles(const OpenMM::HarmonicAngleForce& force, Bonded& result) {
  TermList list{fmt::format("Internal<3, Harmonic, {}>", force.usesPeriodicBoundaryConditions())};
  std::vector<int> atoms(3);
  for (int i = 0; i < force.getNumAngles(); ++i) {
    double angle = 0;
    double k = 0;
    force.getAngleParameters(i, atoms[0], atoms[1], atoms[2], angle, k);
    list.add(atoms, {to_word(angle), to_word(k)});
  }
  result.lists.push_back(std::move(list));
}

/// Sums all of a force's terms on each dihedral into one Fourier series.
class TorsionSeries {
 public:
  explicit TorsionSeries(Bonded& result) : result_(result) {}

  void add(const std::array<int, 4>& atoms, int multiple, double cosine, double sine) {
    if (std::abs(multiple) > kHighestPeriodicity) {
      lack("torsions with a periodicity above {}", kHighestPeriodicity);
    }
    if (multiple == 0) {
      result_.constant_energy += cosine;
    } else if (cosine != 0 || sine != 0) {
      std::vector<double>& weights = series_[atoms];
      const std::size_t end = 2 * std::abs(multiple);
      weights.resize(std::max(weights.size(), end));
      weights[end - 2] += cosine;
      weights[end - 1] += multiple < 0 ? -sine : sine;
    }
  }

  void finish(bool periodic) {
    TermList list{fmt::format("Torsion<{}>", periodic)};
    std::map<std::vector<double>, unsigned> tables;
    for (const auto& [atoms, weights] : series_) {
      const auto [table, is_new] = tables.try_emplace(weights, result_.tables.size());
      if (is_new) {
        result_.tables.insert(result_.tables.end(), weights.begin(), weights.end());
      }
      list.add({atoms.begin(), atoms.end()}, {table->second, static_cast<unsigned>(weights.size() / 2)});
    }
    result_.lists.push_back(std::move(list));
  }

 private:
  Bonded& result_;
  std::map<std::array<int, 4>, std::vector<double>> series_;
};

void read_torsions(const OpenMM::PeriodicTorsionForce& force, Bonded& result) {
  TorsionSeries series(result);
  for (int i = 0; i < force.getNumTorsions(); ++i) {
    std::array<int, 4> atoms{};
    int periodicity = 0;
    double phase = 0;
    double k = 0;
    force.getTorsionParameters(i, atoms[0], atoms[1], atoms[2], atoms[3], periodicity, phase, k);
    series.add(atoms, 0, k, 0);
    series.add(atoms, periodicity, k * std::cos(phase), k * std::sin(phase));
  }
  series.finish(force.usesPeriodicBoundaryConditions());
}

void read_torsions(const OpenMM::RBTorsionForce& force, Bonded& result) {
  TorsionSeries series(result);
  for (int i = 0; i < force.getNumTorsions(); ++i) {
    std::array<int, 4> atoms{};
    std::array<double, 6> c{};
    force.getTorsionParameters(i, atoms[0], atoms[1], atoms[2], atoms[3], c[0], c[1], c[2], c[3], c[4], c[5]);
    // The energy is a polynomial in the negative of the cosine.
    const std::array cosines{c[0] + c[2] / 2 + 3 * c[4] / 8,
                             -c[1] - 3 * c[3] / 4 - 5 * c[5] / 8,
                             c[2] / 2 + c[4] / 2,
                             -c[3] / 4 - 5 * c[5] / 16,
                             c[4] / 8,
                             -c[5] / 16};
    for (int multiple = 0; const double cosine : cosines) {
      series.add(atoms, multiple++, cosine, 0);
    }
  }
  series.finish(force.usesPeriodicBoundaryConditions());
}

void read_maps(const OpenMM::CMAPTorsionForce& force, Bonded& result) {
  TermList list{fmt::format("TorsionPair<{}>", force.usesPeriodicBoundaryConditions())};
  std::vector<std::vector<unsigned>> maps;
  for (int i = 0; i < force.getNumMaps(); ++i) {
    int size = 0;
    std::vector<double> energies;
    std::vector<std::vector<double>> tiles;
    force.getMapParameters(i, size, energies);
    OpenMM::CMAPTorsionForceImpl::calcMapDerivatives(size, energies, tiles);
    maps.push_back({static_cast<unsigned>(result.tables.size()), static_cast<unsigned>(size)});
    for (const std::vector<double>& tile : tiles) {
      result.tables.insert(result.tables.end(), tile.begin(), tile.end());
    }
  }
  std::vector<int> atoms(8);
  for (int i = 0; i < force.getNumTorsions(); ++i) {
    int map = 0;
    force.getTorsionParameters(i, map, atoms[0], atoms[1], atoms[2], atoms[3], atoms[4], atoms[5], atoms[6],
                               atoms[7]);
    list.add(atoms, maps.at(map));
  }
  result.lists.push_back(std::move(list));
}

void read_exceptions(const Nonbonded& nonbonded, Bonded& result) {
  TermList excluded{fmt::format("Exception<false, {}>", nonbonded.periodic_exceptions)};
  TermList replaced{fmt::format("Exception<true, {}>", nonbonded.periodic_exceptions)};
  TermList varying{fmt::format("OffsetException<{}>", nonbonded.periodic_exceptions)};
  for (const PairException& pair : nonbonded.exceptions) {
    const double own_charges = nonbonded.charges[pair.first] * nonbonded.charges[pair.second];
    if (pair.offsets) {
      varying.add({pair.first, pair.second},
                  {static_cast<unsigned>(pair.offsets->first), static_cast<unsigned>(pair.offsets->end)});
    } else if (pair.charges != 0 || pair.epsilon != 0) {
      replaced.add({pair.first, pair.second}, {to_word(own_charges), to_word(pair.charges),
                                               to_word(pair.sigma), to_word(4 * pair.epsilon)});
    } else if (own_charges != 0) {
      excluded.add({pair.first, pair.second}, {to_word(own_charges)});
    }
  }
  result.lists.push_back(std::move(varying));
  result.lists.push_back(std::move(replaced));
  result.lists.push_back(std::move(excluded));
}

template <typename Force>
void read_each(const OpenMM::System& system, void (*read)(const Force&, Bonded&), Bonded& result) {
  for (const Force* force : forces_of<Force>(system)) {
    read(*force, result);
  }
}

}  // namespace

Bonded read_bonded(const OpenMM::System& system, const Nonbonded& nonbonded, ForceFormulas& formulas) {
  // The slowest kinds come first, so that they start first.
  Bonded result;
  read_each(system, read_maps, result);
  read_custom_bonded(system, formulas, result);
  read_each<OpenMM::PeriodicTorsionForce>(system, read_torsions, result);
  read_each<OpenMM::RBTorsionForce>(system, read_torsions, result);
  read_each(system, read_angles, result);
  read_each(system, read_bonds, result);
  read_exceptions(nonbonded, result);
  std::erase_if(result.lists, [](const TermList& list) { return list.count == 0; });
  return result;
}

}  // namespace pleat::fast
