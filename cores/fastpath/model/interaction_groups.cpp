#include "model/interaction_groups.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <span>

#include <lepton/ExpressionProgram.h>
#include <lepton/Operation.h>
#include <lepton/Parser.h>

#include "model/tail_quadrature.h"

namespace pleat::fast {
namespace {

using OpenMM::CustomNonbondedForce;

/// The checks also try the parameters this far from their defaults, since one that starts at 0 could hide a
/// fault.
constexpr double kTrialShift = 0.37;

bool seeks(unsigned sets) {
  return sets % (1U << kMostInteractionGroups) != 0;
}

/// A force's formula on the host, for the checks of what the kernels assume. It is in single precision, as
/// the kernels and OpenMM's own correction are, so a high power that overflows cuts its tail off.
class PairEnergy {
 public:
  PairEnergy(const CustomNonbondedForce& force, const std::vector<float>& table)
      : force_(force),
        table_(table),
        program_(Lepton::Parser::parse(force.getEnergyFunction()).optimize().createProgram()) {}

  /// From their defaults.
  void shift_globals(double shift) {
    for (int i = 0; i < force_.getNumGlobalParameters(); ++i) {
      values_[force_.getGlobalParameterName(i)] = force_.getGlobalParameterDefaultValue(i) + shift;
    }
  }

  /// The atoms are given by the places of their parameters.
  double operator()(int first, int second, double r) {
    for (int i = 0; i < force_.getNumPerParticleParameters(); ++i) {
      values_[force_.getPerParticleParameterName(i) + "1"] = table_[first + i];
      values_[force_.getPerParticleParameterName(i) + "2"] = table_[second + i];
    }
    values_["r"] = r;
    // The operands of the next operation come first on this stack.
    std::vector<double> stack(program_.getStackSize() + 1);
    double* top = &stack.back();
    for (int i = 0; i < program_.getNumOperations(); ++i) {
      const Lepton::Operation& operation = program_.getOperation(i);
      const auto value = static_cast<float>(operation.evaluate(top, values_));
      top += operation.getNumArguments() - 1;
      *top = value;
    }
    return *top;
  }

 private:
  const CustomNonbondedForce& force_;
  const std::vector<float>& table_;
  Lepton::ExpressionProgram program_;
  std::map<std::string, double> values_;
};

class GroupedForceReader {
 public:
  GroupedForceReader(const CustomNonbondedForce& force, const std::vector<int>& kernel_indices,
                     InteractionGroups& result)
      : force_(force),
        kernel_indices_(kernel_indices),
        result_(result),
        number_(static_cast<int>(result.kinds.size())),
        cutoff_(force.getCutoffDistance()),
        switch_distance_(force.getUseSwitchingFunction() ? force.getSwitchingDistance() : cutoff_) {
    result.atoms.resize(result.atoms.size() + kernel_indices.size());
    atoms_ = std::span(result.atoms).last(kernel_indices.size());
  }

  void read(ForceFormulas& formulas) {
    add_kind(formulas);
    read_parameters();
    read_sets();
    const std::size_t first_seeker = result_.seekers.size();
    add_seekers();
    check_symmetry(first_seeker);
    std::ranges::copy(tail_quadrature(switch_distance_, cutoff_, kWarp),
                      std::back_inserter(result_.quadrature));
    if (const std::size_t first_class = result_.classes.size(); force_.getUseLongRangeCorrection()) {
      add_classes();
      check_correction(first_class);
    }
  }

 private:
  GroupedAtom& atom(int system_index) const { return atoms_[kernel_indices_.at(system_index)]; }

  void add_kind(ForceFormulas& formulas) {
    FormulaScope scope = formulas.scope_of(force_);
    for (int i = 0; i < force_.getNumPerParticleParameters(); ++i) {
      for (const int particle : {0, 1}) {
        scope.define(fmt::format("{}{}", force_.getPerParticleParameterName(i), particle + 1),
                     fmt::format("term.parameter({}, {})", particle, i));
      }
    }
    result_.kinds.push_back(fmt::format("GroupedForce{}", number_));
    result_.source += fmt::format(
        "struct {} : {} {{\n  static constexpr float kOwnSwitch = {}F, kOwnCutoff = {}F;\n}};\n",
        result_.kinds.back(), formulas.add_internal(force_.getEnergyFunction(), "r", std::move(scope)),
        literal(static_cast<float>(switch_distance_)), literal(static_cast<float>(cutoff_)));
  }

  void read_parameters() {
    std::map<std::vector<double>, int> places;
    std::vector<double> parameters;
    for (int index = 0; index < force_.getNumParticles(); ++index) {
      force_.getParticleParameters(index, parameters);
      const auto [place, is_new] = places.try_emplace(parameters, result_.parameters.size());
      if (is_new) {
        result_.parameters.insert(result_.parameters.end(), parameters.begin(), parameters.end());
      }
      atom(index).parameters = place->second;
    }
  }

  /// The energy is symmetric, so the sets may change places.
  void read_sets() {
    for (int group = 0; group < force_.getNumInteractionGroups(); ++group) {
      std::array<std::set<int>, 2> sets;
      force_.getInteractionGroupParameters(group, sets[0], sets[1]);
      std::ranges::sort(sets, {}, &std::set<int>::size);
      for (int side = 0; side < 2; ++side) {
        for (const int index : sets.at(side)) {
          atom(index).sets |= 1U << (side * kMostInteractionGroups + group);
        }
      }
    }
  }

  void add_seekers() {
    std::map<int, std::vector<int>> exclusions;
    for (int index = 0; const GroupedAtom& each : atoms_) {
      if (seeks(each.sets)) {
        exclusions.try_emplace(index);
      }
      ++index;
    }
    for (int i = 0; i < force_.getNumExclusions(); ++i) {
      std::array<int, 2> pair{};
      force_.getExclusionParticles(i, pair[0], pair[1]);
      for (int side = 0; side < 2; ++side) {
        if (const auto found = exclusions.find(kernel_indices_.at(pair.at(side)));
            found != exclusions.end()) {
          found->second.push_back(kernel_indices_.at(pair.at(1 - side)));
        }
      }
    }
    std::vector<int>& all = result_.exclusions;
    for (const auto& [seeker, others] : exclusions) {
      const auto first = static_cast<int>(all.size());
      all.insert(all.end(), others.begin(), others.end());
      result_.seekers.push_back({number_, seeker, first, static_cast<int>(all.size())});
    }
  }

  /// OpenMM requires the energy to be the same whichever atom comes first. This tries some thousands of
  /// pairs.
  void check_symmetry(std::size_t first_seeker) {
    const std::span seekers = std::span(result_.seekers).subspan(first_seeker);
    PairEnergy energy(force_, result_.parameters);
    for (std::size_t trial = 0; trial < 4096 && !seekers.empty(); ++trial) {
      const int own = atoms_[seekers[trial % seekers.size()].atom].parameters;
      const int other = atoms_[trial * 7919 % atoms_.size()].parameters;
      energy.shift_globals(trial / seekers.size() % 2 == 0 ? kTrialShift : 0);
      const double forth = energy(own, other, cutoff_ / 2);
      if (std::abs(forth - energy(other, own, cutoff_ / 2)) > 1e-3 * std::abs(forth) + 1e-5) {
        lack("a CustomNonbondedForce whose energy depends on the order of two particles");
      }
    }
  }

  /// The kernel's few points must give what many do.
  void check_correction(std::size_t first_class) {
    const std::array rules{tail_quadrature(switch_distance_, cutoff_, kWarp),
                           tail_quadrature(switch_distance_, cutoff_, 3 * kWarp)};
    PairEnergy energy(force_, result_.parameters);
    for (const double shift : {0.0, kTrialShift}) {
      energy.shift_globals(shift);
      double size = 0;
      double error = 0;
      for (const PairClass& pairs : std::span(result_.classes).subspan(first_class)) {
        std::array<double, 2> integrals{};
        for (std::size_t rule = 0; rule < rules.size(); ++rule) {
          for (const QuadraturePoint& point : rules.at(rule)) {
            integrals.at(rule) += point.weight * energy(pairs.parameters[0], pairs.parameters[1], point.r);
          }
        }
        size += pairs.weight * std::abs(integrals[1]);
        error += pairs.weight * std::abs(integrals[1] - integrals[0]);
      }
      if (error > 1e-4 * size) {
        lack("the long-range correction of an energy that is not smooth beyond the cutoff");
      }
    }
  }

  /// As OpenMM does, it counts excluded pairs too, and scales by all pairs with each atom's own among them.
  void add_classes() {
    std::map<std::pair<int, unsigned>, double> alike;
    for (const GroupedAtom& each : atoms_) {
      alike[{each.parameters, each.sets}] += 1;
    }
    std::map<std::pair<int, int>, double> pairs;
    for (const auto& [own, own_count] : alike) {
      if (!seeks(own.second)) {
        continue;
      }
      for (const auto& [other, other_count] : alike) {
        const unsigned sought = own.second & other.second >> kMostInteractionGroups;
        const unsigned seeking = other.second & own.second >> kMostInteractionGroups;
        if (const double groups = std::popcount(sought) - std::popcount(sought & seeking) / 2.0; groups > 0) {
          pairs[std::minmax(own.first, other.first)] +=
              groups * own_count * (other_count - (own == other ? 1 : 0));
        }
      }
    }
    const auto atoms = static_cast<double>(atoms_.size());
    for (const auto& [places, count] : pairs) {
      result_.classes.push_back({number_,
                                 {places.first, places.second},
                                 static_cast<float>(4 * std::numbers::pi * count * atoms / (atoms + 1))});
    }
  }

  const CustomNonbondedForce& force_;
  const std::vector<int>& kernel_indices_;
  InteractionGroups& result_;
  const int number_;
  const double cutoff_;
  const double switch_distance_;
  std::span<GroupedAtom> atoms_;
};

}  // namespace

InteractionGroups read_interaction_groups(const OpenMM::System& system, double cutoff,
                                          const std::vector<int>& kernel_indices, ForceFormulas& formulas) {
  InteractionGroups result;
  for (const CustomNonbondedForce* force : forces_of<CustomNonbondedForce>(system)) {
    if (force->getNumInteractionGroups() == 0) {
      continue;
    }
    if (force->getNumInteractionGroups() > kMostInteractionGroups) {
      lack("a force with more than {} interaction groups", kMostInteractionGroups);
    }
    if (force->getNumComputedValues() > 0) {
      lack("computed values in a CustomNonbondedForce");
    }
    if (force->getNonbondedMethod() != CustomNonbondedForce::CutoffPeriodic ||
        force->getCutoffDistance() > cutoff) {
      lack("interaction groups that are not periodic, or that reach farther than the NonbondedForce");
    }
    GroupedForceReader(*force, kernel_indices, result).read(formulas);
  }
  return result;
}

}  // namespace pleat::fast
