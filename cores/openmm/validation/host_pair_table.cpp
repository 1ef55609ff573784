#include "host_pair_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>

#include <lepton/ExpressionProgram.h>
#include <lepton/ParsedExpression.h>
#include <lepton/Parser.h>
#include <openmm/CustomNonbondedForce.h>
#include <openmm/internal/ContextImpl.h>
#include <openmm/internal/CustomCPPForceImpl.h>
#include <openmm/reference/ReferenceTabulatedFunction.h>

namespace pleat::core {
namespace {

using OpenMM::CustomNonbondedForce;
using OpenMM::Vec3;

struct PairTable {
  struct Entry {
    double repulsion, attraction;
  };

  std::size_t types = 0;
  std::vector<std::size_t> type_of;
  std::vector<Entry> entries;
};

/// Finds a and b from the energy at two distances, and tests them at many others.
std::optional<PairTable::Entry> fit_pair(const Lepton::ExpressionProgram& energy,
                                         std::map<std::string, double> values, double cutoff) {
  // This is a / r^6 - b.
  const auto reduced = [&](double r) {
    values["r"] = r;
    return energy.evaluate(values) * std::pow(r, 6);
  };
  const double repulsion =
      (reduced(cutoff / 4) - reduced(cutoff)) / (std::pow(cutoff / 4, -6) - std::pow(cutoff, -6));
  const double attraction = repulsion * std::pow(cutoff, -6) - reduced(cutoff);
  for (int sample = 1; sample < 12; ++sample) {
    const double r = cutoff * sample / 12;
    const double steep = repulsion * std::pow(r, -6);
    if (!(std::abs(reduced(r) - (steep - attraction)) <= 1e-9 * (std::abs(steep) + std::abs(attraction)))) {
      return std::nullopt;
    }
  }
  return PairTable::Entry{repulsion, attraction};
}

std::optional<PairTable> fit_table(const CustomNonbondedForce& force) {
  constexpr std::size_t kMostTypes = 512;
  std::vector<std::unique_ptr<Lepton::CustomFunction>> owned;
  std::map<std::string, Lepton::CustomFunction*> functions;
  for (int i = 0; i < force.getNumTabulatedFunctions(); ++i) {
    functions[force.getTabulatedFunctionName(i)] =
        owned.emplace_back(OpenMM::createReferenceTabulatedFunction(force.getTabulatedFunction(i))).get();
  }
  const Lepton::ExpressionProgram energy =
      Lepton::Parser::parse(force.getEnergyFunction(), functions).createProgram();
  PairTable table;
  std::map<std::vector<double>, std::size_t> types;
  for (int atom = 0; atom < force.getNumParticles(); ++atom) {
    std::vector<double> parameters;
    force.getParticleParameters(atom, parameters);
    table.type_of.push_back(types.try_emplace(parameters, types.size()).first->second);
  }
  if (table.types = types.size(); table.types > kMostTypes) {
    return std::nullopt;
  }
  table.entries.resize(table.types * table.types);
  for (const auto& [first, row] : types) {
    for (const auto& [second, column] : types) {
      std::map<std::string, double> values;
      for (int i = 0; i < force.getNumPerParticleParameters(); ++i) {
        values[force.getPerParticleParameterName(i) + "1"] = first.at(i);
        values[force.getPerParticleParameterName(i) + "2"] = second.at(i);
      }
      const std::optional<PairTable::Entry> entry =
          fit_pair(energy, std::move(values), force.getCutoffDistance());
      if (!entry) {
        return std::nullopt;
      }
      table.entries[row * table.types + column] = *entry;
    }
  }
  return table;
}

/// The atoms, brought into the box and sorted into cells that are half a cutoff wide or more.
class Cells {
 public:
  struct Atom {
    Vec3 position;
    int index;
  };

  Cells(const std::vector<Vec3>& positions, const std::array<Vec3, 3>& box, double cutoff) : box_(box) {
    std::array<Vec3, 3> reciprocal;
    for (int axis = 0; axis < 3; ++axis) {
      reciprocal.at(axis) =
          box.at((axis + 1) % 3).cross(box.at((axis + 2) % 3)) / (box[0][0] * box[1][1] * box[2][2]);
      const double width = 1 / std::sqrt(reciprocal.at(axis).dot(reciprocal.at(axis)));
      counts_.at(axis) = static_cast<int>(std::clamp(2 * width / cutoff, 1.0, 100.0));
      reach_.at(axis) = static_cast<int>(std::ceil(cutoff * counts_.at(axis) / width));
    }
    cells_.resize(static_cast<std::size_t>(counts_[0]) * counts_[1] * counts_[2]);
    for (int index = 0; Vec3 position : positions) {
      int cell = 0;
      for (int axis = 0; axis < 3; ++axis) {
        const double fraction = position.dot(reciprocal.at(axis));
        position -= box.at(axis) * std::floor(fraction);
        cell = cell * counts_.at(axis) +
               std::clamp(static_cast<int>((fraction - std::floor(fraction)) * counts_.at(axis)), 0,
                          counts_.at(axis) - 1);
      }
      cells_[cell].push_back({position, index++});
    }
  }

  /// Calls `visit(cell, other, shift)` for each cell and each image of a cell near it. Of two opposite images
  /// it takes one. A cell's own unshifted image is the only one for which the fourth argument is true.
  template <typename Visit>
  void each_pair(const Visit& visit) const {
    for (int cell = 0; std::cmp_less(cell, cells_.size()); ++cell) {
      const std::array home{cell / counts_[2] / counts_[1], cell / counts_[2] % counts_[1],
                            cell % counts_[2]};
      for (int a = 0; a <= reach_[0]; ++a) {
        for (int b = a == 0 ? 0 : -reach_[1]; b <= reach_[1]; ++b) {
          for (int c = a == 0 && b == 0 ? 0 : -reach_[2]; c <= reach_[2]; ++c) {
            Vec3 shift;
            const int other = locate({home[0] + a, home[1] + b, home[2] + c}, shift);
            visit(cells_[cell], cells_[other], shift, a == 0 && b == 0 && c == 0);
          }
        }
      }
    }
  }

 private:
  int locate(const std::array<int, 3>& place, Vec3& shift) const {
    int cell = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const double turns = std::floor(static_cast<double>(place.at(axis)) / counts_.at(axis));
      shift += box_.at(axis) * turns;
      cell = cell * counts_.at(axis) + place.at(axis) - static_cast<int>(turns) * counts_.at(axis);
    }
    return cell;
  }

  std::array<Vec3, 3> box_;
  std::array<int, 3> counts_{};
  std::array<int, 3> reach_{};
  std::vector<std::vector<Atom>> cells_;
};

class PairTableImpl : public OpenMM::CustomCPPForceImpl {
 public:
  PairTableImpl(const OpenMM::Force& owner, const CustomNonbondedForce& original, const PairTable& table)
      : CustomCPPForceImpl(owner),
        owner_(owner),
        table_(table),
        cutoff_(original.getCutoffDistance()),
        switch_distance_(original.getUseSwitchingFunction() ? original.getSwitchingDistance() : cutoff_),
        exclusions_(original.getNumParticles()),
        correction_(original.getUseLongRangeCorrection() ? long_range_correction() : 0) {
    for (int i = 0; i < original.getNumExclusions(); ++i) {
      int first = 0;
      int second = 0;
      original.getExclusionParticles(i, first, second);
      exclusions_.at(first).push_back(second);
      exclusions_.at(second).push_back(first);
    }
  }

  const OpenMM::Force& getOwner() const override { return owner_; }

  double computeForce(OpenMM::ContextImpl& context, const std::vector<Vec3>& positions,
                      std::vector<Vec3>& forces) override {
    std::array<Vec3, 3> box;
    context.getPeriodicBoxVectors(box[0], box[1], box[2]);
    std::ranges::fill(forces, Vec3());
    double energy = correction_ / (box[0][0] * box[1][1] * box[2][2]);
    Cells(positions, box, cutoff_)
        .each_pair([&](const auto& cell, const auto& other, const Vec3& shift, bool is_same) {
          for (const Cells::Atom& first : cell) {
            const Vec3 origin = first.position - shift;
            for (const Cells::Atom& second : other) {
              const Vec3 apart = second.position - origin;
              if (apart.dot(apart) < cutoff_ * cutoff_ && (!is_same || first.index < second.index)) {
                energy += add_pair(first.index, second.index, apart, forces);
              }
            }
          }
        });
    return energy;
  }

 private:
  double add_pair(int first, int second, const Vec3& apart, std::vector<Vec3>& forces) const {
    if (std::ranges::find(exclusions_[first], second) != exclusions_[first].end()) {
      return 0;
    }
    const PairTable::Entry& entry =
        table_.entries[table_.type_of[first] * table_.types + table_.type_of[second]];
    const double r = std::sqrt(apart.dot(apart));
    const double inverse = 1 / r;
    const double sixth = inverse * inverse * inverse * inverse * inverse * inverse;
    double energy = (entry.repulsion * sixth - entry.attraction) * sixth;
    double slope = (6 * entry.attraction - 12 * entry.repulsion * sixth) * sixth * inverse;
    if (r > switch_distance_) {
      const double t = (r - switch_distance_) / (cutoff_ - switch_distance_);
      const double kept = 1 - t * t * t * (10 - 15 * t + 6 * t * t);
      slope = slope * kept - energy * 30 * t * t * (1 - t) * (1 - t) / (cutoff_ - switch_distance_);
      energy *= kept;
    }
    forces[first] += apart * (slope * inverse);
    forces[second] -= apart * (slope * inverse);
    return energy;
  }

  /// The integral of r^(2 - exponent) over all that the switch and the cutoff leave out.
  double left_out(int exponent) const {
    constexpr int kSlices = 2000;
    const double width = (cutoff_ - switch_distance_) / kSlices;
    double sum = std::pow(cutoff_, 3 - exponent) / (exponent - 3);
    for (int slice = 0; slice < kSlices; ++slice) {
      const double t = (slice + 0.5) / kSlices;
      sum += t * t * t * (10 - 15 * t + 6 * t * t) *
             std::pow(switch_distance_ + (slice + 0.5) * width, 2 - exponent) * width;
    }
    return sum;
  }

  /// The long-range correction, times the volume. OpenMM averages over pairs that include each atom with
  /// itself.
  double long_range_correction() const {
    std::vector<double> counts(table_.types);
    for (const std::size_t type : table_.type_of) {
      counts[type] += 1;
    }
    PairTable::Entry total{};
    for (std::size_t row = 0; row < table_.types; ++row) {
      for (std::size_t column = 0; column < table_.types; ++column) {
        const double pairs = counts[row] * (counts[column] + (row == column ? 1 : 0));
        total.repulsion += pairs * table_.entries[row * table_.types + column].repulsion;
        total.attraction += pairs * table_.entries[row * table_.types + column].attraction;
      }
    }
    const auto atoms = static_cast<double>(table_.type_of.size());
    return 2 * std::numbers::pi * atoms / (atoms + 1) *
           (total.repulsion * left_out(12) - total.attraction * left_out(6));
  }

  const OpenMM::Force& owner_;
  const PairTable& table_;
  double cutoff_;
  double switch_distance_;
  std::vector<std::vector<int>> exclusions_;
  double correction_;
};

class PairTableForce : public OpenMM::Force {
 public:
  PairTableForce(const CustomNonbondedForce& original, PairTable table)
      : original_(original), table_(std::move(table)) {}

  bool usesPeriodicBoundaryConditions() const override { return true; }

 protected:
  OpenMM::ForceImpl* createImpl() const override { return new PairTableImpl(*this, original_, table_); }

 private:
  const CustomNonbondedForce& original_;
  PairTable table_;
};

}  // namespace

std::unique_ptr<OpenMM::Force> quicken_pair_table(const OpenMM::Force& force) {
  const auto* custom = dynamic_cast<const CustomNonbondedForce*>(&force);
  if (custom == nullptr || custom->getNonbondedMethod() != CustomNonbondedForce::CutoffPeriodic ||
      custom->getNumTabulatedFunctions() == 0 ||
      custom->getNumGlobalParameters() + custom->getNumComputedValues() + custom->getNumInteractionGroups() >
          0) {
    return nullptr;
  }
  std::optional<PairTable> table = fit_table(*custom);
  return table ? std::make_unique<PairTableForce>(*custom, std::move(*table)) : nullptr;
}

}  // namespace pleat::core
