#include "model/interaction_groups.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <span>

namespace pleat::fast {
namespace {

using OpenMM::CustomNonbondedForce;

/// Gauss and Legendre's rule between 0 and 1, as places and weights.
std::vector<std::pair<double, double>> gauss_points(unsigned count) {
  std::vector<std::pair<double, double>> points;
  for (unsigned index = 0; index < count; ++index) {
    double x = std::cos(std::numbers::pi * (index + 0.75) / (count + 0.5));
    double slope = 0;
    for (int round = 0; round < 6; ++round) {
      slope = count * (x * std::legendre(count, x) - std::legendre(count - 1, x)) / (x * x - 1);
      x -= std::legendre(count, x) / slope;
    }
    points.emplace_back((1 + x) / 2, 1 / ((1 - x * x) * slope * slope));
  }
  return points;
}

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
    add_seekers();
    add_quadrature();
    if (force_.getUseLongRangeCorrection()) {
      add_classes();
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

  /// OpenMM requires the energy to be the same whichever atom comes first, so the sets may change places.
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
      if (each.sets % (1U << kMostInteractionGroups) != 0) {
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

  /// For the integral of r^2 times all of the energy that the switch and the cutoff leave out. Beyond the
  /// cutoff it runs over cutoff / r, in which Lennard-Jones is a polynomial.
  void add_quadrature() {
    const double width = cutoff_ - switch_distance_;
    const auto add = [&](double r, double weight) {
      result_.quadrature.push_back({static_cast<float>(r), static_cast<float>(r * r * weight)});
    };
    for (const auto& [t, weight] : gauss_points(kWarp / 2)) {
      add(cutoff_ / t, weight * cutoff_ / (t * t));
      add(switch_distance_ + t * width, weight * width * t * t * t * (10 + t * (6 * t - 15)));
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
