#include "model/pair_table.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <numbers>

#include <lepton/Operation.h>
#include <lepton/ParsedExpression.h>
#include <lepton/Parser.h>
#include <openmm/reference/ReferenceTabulatedFunction.h>

#include "support.h"

namespace pleat::fast {
namespace {

using Lepton::Operation;
using OpenMM::CustomNonbondedForce;

constexpr std::size_t kMostClasses = 512;

/// The coefficient of each power of r.
using Powers = std::map<int, double>;

[[noreturn]] void lack_general_pairs() {
  lack("a CustomNonbondedForce that has no interaction groups and is not of the form a/r^12 - b/r^6");
}

Powers product(const Powers& left, const Powers& right) {
  Powers result;
  for (const auto& [left_power, left_value] : left) {
    for (const auto& [right_power, right_value] : right) {
      result[left_power + right_power] += left_value * right_value;
    }
  }
  return result;
}

Powers sum(Powers left, const Powers& right, double factor) {
  for (const auto& [power, value] : right) {
    left[power] += factor * value;
  }
  return left;
}

Powers raised(const Powers& base, double exponent) {
  if (base.size() != 1 || exponent != std::round(exponent) || std::abs(exponent * base.begin()->first) > 64) {
    lack_general_pairs();
  }
  return {{base.begin()->first * static_cast<int>(exponent), std::pow(base.begin()->second, exponent)}};
}

/// The expression must not have been optimised, so that it holds only the operations that can be written.
Powers expand(const Lepton::ExpressionTreeNode& node, const std::map<std::string, double>& parameters) {
  const Operation& operation = node.getOperation();
  if (operation.getId() == Operation::VARIABLE && !parameters.contains(operation.getName())) {
    if (operation.getName() != "r") {
      lack("a CustomNonbondedForce that depends on '{}'", operation.getName());
    }
    return {{1, 1}};
  }
  std::vector<Powers> operands;
  std::vector<double> constants;
  for (const Lepton::ExpressionTreeNode& child : node.getChildren()) {
    if (const Powers& operand = operands.emplace_back(expand(child, parameters));
        operand.size() == 1 && operand.contains(0)) {
      constants.push_back(operand.at(0));
    }
  }
  if (constants.size() == operands.size()) {
    return {{0, operation.evaluate(constants.data(), parameters)}};
  }
  switch (operation.getId()) {
    case Operation::ADD:
      return sum(operands[0], operands[1], 1);
    case Operation::SUBTRACT:
      return sum(operands[0], operands[1], -1);
    case Operation::NEGATE:
      return sum({}, operands[0], -1);
    case Operation::MULTIPLY:
      return product(operands[0], operands[1]);
    case Operation::DIVIDE:
      return product(operands[0], raised(operands[1], -1));
    case Operation::POWER:
      return raised(operands[0],
                    operands[1].size() == 1 && operands[1].contains(0) ? operands[1].at(0) : NAN);
    default:
      lack_general_pairs();
  }
}

Lepton::ParsedExpression parse_energy(const CustomNonbondedForce& force) {
  std::vector<std::unique_ptr<Lepton::CustomFunction>> owned;
  std::map<std::string, Lepton::CustomFunction*> functions;
  for (int i = 0; i < force.getNumTabulatedFunctions(); ++i) {
    owned.emplace_back(OpenMM::createReferenceTabulatedFunction(force.getTabulatedFunction(i)));
    functions[force.getTabulatedFunctionName(i)] = owned.back().get();
  }
  return Lepton::Parser::parse(force.getEnergyFunction(), functions);
}

struct Coefficients {
  double repulsion = 0, attraction = 0;
};

/// Atoms that no force tells apart.
struct AtomClass {
  std::vector<double> parameters;
  double sigma = 0, epsilon = 0;

  auto operator<=>(const AtomClass&) const = default;
};

Coefficients custom_coefficients(const CustomNonbondedForce& force, const Lepton::ParsedExpression& energy,
                                 const AtomClass& first, const AtomClass& second) {
  std::map<std::string, double> parameters;
  for (int i = 0; i < force.getNumPerParticleParameters(); ++i) {
    parameters[force.getPerParticleParameterName(i) + "1"] = first.parameters[i];
    parameters[force.getPerParticleParameterName(i) + "2"] = second.parameters[i];
  }
  Powers powers = expand(energy.getRootNode(), parameters);
  if (std::ranges::any_of(powers, [](const auto& term) {
        return term.first != -12 && term.first != -6 && term.second != 0;
      })) {
    lack_general_pairs();
  }
  return {powers[-12], -powers[-6]};
}

/// The integral of r^(2 - exponent) over all that the switch and the cutoff leave out.
double neglected_integral(int exponent, double switch_distance, double cutoff) {
  constexpr int kSlices = 10'000;
  const double width = (cutoff - switch_distance) / kSlices;
  double integral = std::pow(cutoff, 3 - exponent) / (exponent - 3);
  for (int slice = 0; slice < kSlices; ++slice) {
    const double t = (slice + 0.5) / kSlices;
    const double r = switch_distance + t * (cutoff - switch_distance);
    integral += t * t * t * (10 + t * (6 * t - 15)) * std::pow(r, 2 - exponent) * width;
  }
  return integral;
}

void check_pairs_agree(const CustomNonbondedForce& custom, const Nonbonded& standard) {
  if (std::ranges::any_of(standard.offset_atoms, &OffsetAtom::varies_lennard_jones)) {
    lack("offsets to sigma or epsilon beside a CustomNonbondedForce that has no interaction groups");
  }
  if (custom.getNumComputedValues() > 0) {
    lack("computed values in a CustomNonbondedForce");
  }
  if (custom.getNumEnergyParameterDerivatives() > 0) {
    lack("derivatives of a CustomNonbondedForce that has no interaction groups");
  }
  if (custom.getNonbondedMethod() != CustomNonbondedForce::CutoffPeriodic ||
      custom.getCutoffDistance() != standard.cutoff) {
    lack("a CustomNonbondedForce with a cutoff of its own");
  }
  std::vector<std::pair<int, int>> own(custom.getNumExclusions());
  for (int index = 0; auto& [first, second] : own) {
    custom.getExclusionParticles(index++, first, second);
    if (first > second) {
      std::swap(first, second);
    }
  }
  std::vector<std::pair<int, int>> others;
  others.reserve(standard.exceptions.size());
  for (const PairException& pair : standard.exceptions) {
    others.emplace_back(std::minmax(pair.first, pair.second));
  }
  std::ranges::sort(own);
  std::ranges::sort(others);
  if (own != others) {
    lack("a CustomNonbondedForce with exclusions of its own");
  }
}

struct Classes {
  std::vector<AtomClass> each;
  std::vector<double> sizes;
  std::vector<int> of_atom;
};

Classes find_classes(const CustomNonbondedForce& custom, const OpenMM::NonbondedForce& standard) {
  Classes classes;
  std::map<AtomClass, int> numbers;
  for (int atom = 0; atom < custom.getNumParticles(); ++atom) {
    AtomClass own;
    double charge = 0;
    custom.getParticleParameters(atom, own.parameters);
    standard.getParticleParameters(atom, charge, own.sigma, own.epsilon);
    const auto [entry, is_new] = numbers.try_emplace(own, numbers.size());
    if (is_new) {
      classes.each.push_back(own);
      classes.sizes.push_back(0);
    }
    classes.sizes[classes.of_atom.emplace_back(entry->second)] += 1;
  }
  if (numbers.size() > kMostClasses) {
    lack("a CustomNonbondedForce with more than {} kinds of particle", kMostClasses);
  }
  return classes;
}

}  // namespace

void add_pair_table(const CustomNonbondedForce& custom, const OpenMM::NonbondedForce& standard,
                    Nonbonded& result) {
  check_pairs_agree(custom, result);
  const Classes classes = find_classes(custom, standard);
  const double switch_distance =
      custom.getUseSwitchingFunction() ? custom.getSwitchingDistance() : result.cutoff;
  const auto has_standard = [](const AtomClass& each) { return each.epsilon != 0; };
  if (switch_distance != result.switch_distance && std::ranges::any_of(classes.each, has_standard)) {
    lack("two Lennard-Jones forces that are switched differently");
  }
  result.switch_distance = switch_distance;
  result.classes = static_cast<int>(classes.each.size());
  result.table.resize(classes.each.size() * classes.each.size());

  const Lepton::ParsedExpression energy = parse_energy(custom);
  Coefficients of_all_pairs;
  for (int first = 0; first < result.classes; ++first) {
    for (int second = first; second < result.classes; ++second) {
      const AtomClass& one = classes.each[first];
      const AtomClass& other = classes.each[second];
      const Coefficients own = custom_coefficients(custom, energy, one, other);
      const Coefficients mirrored = custom_coefficients(custom, energy, other, one);
      const auto agree = [](double left, double right) {
        return std::abs(left - right) <= 1e-12 * std::abs(left);
      };
      if (!agree(own.repulsion, mirrored.repulsion) || !agree(own.attraction, mirrored.attraction)) {
        lack("a CustomNonbondedForce whose energy depends on the order of two particles");
      }
      const double sixth = std::pow((one.sigma + other.sigma) / 2, 6);
      const double attraction = 4 * std::sqrt(one.epsilon * other.epsilon) * sixth;
      result.table[first * result.classes + second] = result.table[second * result.classes + first] = {
          static_cast<float>(own.repulsion + attraction * sixth),
          static_cast<float>(own.attraction + attraction)};
      // OpenMM counts each atom as a pair with itself.
      const double pairs =
          classes.sizes[first] * (first == second ? (classes.sizes[first] + 1) / 2 : classes.sizes[second]);
      of_all_pairs.repulsion += pairs * own.repulsion;
      of_all_pairs.attraction += pairs * own.attraction;
    }
  }
  std::ranges::transform(classes.of_atom, result.lennard_jones.begin(), [](int number) {
    return LennardJones{std::bit_cast<float>(number), 1};
  });
  if (custom.getUseLongRangeCorrection()) {
    const auto atoms = static_cast<double>(classes.of_atom.size());
    result.volume_energy += 4 * std::numbers::pi * atoms / (atoms + 1) *
                            (of_all_pairs.repulsion * neglected_integral(12, switch_distance, result.cutoff) -
                             of_all_pairs.attraction * neglected_integral(6, switch_distance, result.cutoff));
  }
}

}  // namespace pleat::fast
