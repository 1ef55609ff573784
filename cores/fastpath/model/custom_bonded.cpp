#include "model/custom_bonded.h"

#include <algorithm>

#include <OpenMM.h>
#include <lepton/Parser.h>
#include <openmm/internal/CustomCentroidBondForceImpl.h>
#include <openmm/internal/CustomCompoundBondForceImpl.h>

#include "model/code_writer.h"
#include "support.h"

namespace pleat::fast {
namespace {

using Variables = std::map<std::string, CodeWriter::Operand>;

constexpr int kMostPoints = 16;
constexpr std::string_view kDoubleReader = "double_parameter(term, {})";

std::vector<unsigned> to_words(const std::vector<double>& parameters) {
  std::vector<unsigned> words(parameters.size());
  std::ranges::transform(parameters, words.begin(), to_word);
  return words;
}

/// A formula of coordinates is worked out in double precision, where a rounded parameter would no longer
/// equal the global or the constant that it is compared with.
std::vector<unsigned> to_double_words(const std::vector<double>& parameters) {
  std::vector<unsigned> words;
  for (const double parameter : parameters) {
    const auto halves = std::bit_cast<std::array<unsigned, 2>>(parameter);
    words.insert(words.end(), halves.begin(), halves.end());
  }
  return words;
}

/// `name_of` is the force's getter for the name of a term's parameter.
template <typename Force>
Variables parameters_of(const Force& force, int count, const std::string& (Force::*name_of)(int) const,
                        Bonded& result, std::string_view reader = "term.parameter({})") {
  if constexpr (requires { force.getNumEnergyParameterDerivatives(); }) {
    if (force.getNumEnergyParameterDerivatives() > 0) {
      lack("derivatives of the energy by a parameter");
    }
  }
  if constexpr (requires { force.getNumTabulatedFunctions(); }) {
    if (force.getNumTabulatedFunctions() > 0) {
      lack("tabulated functions in a bonded force");
    }
  }
  Variables variables;
  for (int i = 0; i < force.getNumGlobalParameters(); ++i) {
    const std::string& name = force.getGlobalParameterName(i);
    const auto index = std::ranges::find(result.globals, name) - result.globals.begin();
    if (index == std::ssize(result.globals)) {
      result.globals.push_back(name);
    }
    variables[name] = {fmt::format("globals.at[{}]", index)};
  }
  if (result.globals.size() > kMaxValues) {
    lack("forces with more than {} global parameters", kMaxValues);
  }
  for (int i = 0; i < count; ++i) {
    if (!variables.try_emplace((force.*name_of)(i), CodeWriter::Operand{fmt::format(fmt::runtime(reader), i)})
             .second) {
      lack("a force with two parameters called '{}'", (force.*name_of)(i));
    }
  }
  return variables;
}

/// Returns the formula's name.
std::string add_formula(Bonded& result, std::string_view signature, std::string_view body) {
  std::string name = fmt::format("Formula{}", result.lists.size() + result.centroids.size());
  result.formulas +=
      fmt::format("struct {} {{\n  template <typename Source>\n  static __forceinline__ {} {{\n{}  }}\n}};\n",
                  name, signature, body);
  return name;
}

/// For a formula of one distance, angle or dihedral.
template <typename Force>
TermList internal_list(const Force& force, int atoms, Variables variables, Bonded& result) {
  const std::string measure = atoms == 2 ? "r" : "theta";
  variables[measure] = {"value"};
  const Lepton::ParsedExpression energy = Lepton::Parser::parse(force.getEnergyFunction()).optimize();
  CodeWriter writer("float", std::move(variables));
  const std::string value = writer.write(energy.getRootNode()).code;
  const std::string slope = writer.write(energy.differentiate(measure).optimize().getRootNode()).code;
  const std::string name = add_formula(
      result, "float energy(float value, const Source& term, const Values& globals, float& slope)",
      fmt::format("{}    slope = {};\n    return {};\n", writer.statements(), slope, value));
  return {fmt::format("Internal<{}, {}, {}>", atoms, name, force.usesPeriodicBoundaryConditions())};
}

/// For a formula of coordinates. `suffixes` follow x, y and z in the names of each point's.
TermList cartesian_list(const Lepton::ParsedExpression& energy, const std::vector<std::string>& suffixes,
                        bool periodic, Variables variables, Bonded& result) {
  if (suffixes.size() > kMostPoints) {
    lack("bonds among more than {} particles", kMostPoints);
  }
  const auto each_coordinate = [&](const auto& visit) {
    for (std::size_t point = 0; point < suffixes.size(); ++point) {
      for (const char axis : {'x', 'y', 'z'}) {
        visit(axis + suffixes[point], fmt::format("[{}].{}", point, axis));
      }
    }
  };
  each_coordinate([&](const std::string& name, const std::string& place) {
    variables[name] = {"points" + place, true};
  });
  CodeWriter writer("double", std::move(variables), periodic);
  std::string results;
  each_coordinate([&](const std::string& name, const std::string& place) {
    results += fmt::format("    gradients{} = {};\n", place,
                           writer.write(energy.differentiate(name).optimize().getRootNode()).code);
  });
  results += fmt::format("    return {};\n", writer.write(energy.getRootNode()).code);
  const std::string name = add_formula(
      result,
      "double energy(const Double3* points, const Source& term, const Values& globals, Double3* gradients)",
      writer.statements() + results);
  return {fmt::format("Cartesian<{}, {}>", suffixes.size(), name)};
}

std::vector<std::string> numbered(int points) {
  std::vector<std::string> suffixes;
  for (int point = 1; point <= points; ++point) {
    suffixes.push_back(std::to_string(point));
  }
  return suffixes;
}

void read_custom(const OpenMM::CustomBondForce& force, Bonded& result) {
  const auto name_of = &OpenMM::CustomBondForce::getPerBondParameterName;
  TermList list =
      internal_list(force, 2, parameters_of(force, force.getNumPerBondParameters(), name_of, result), result);
  std::vector<int> atoms(2);
  std::vector<double> parameters;
  for (int i = 0; i < force.getNumBonds(); ++i) {
    force.getBondParameters(i, atoms[0], atoms[1], parameters);
    list.add(atoms, to_words(parameters));
  }
  result.lists.push_back(std::move(list));
}

void read_custom(const OpenMM::CustomAngleForce& force, Bonded& result) {
  const auto name_of = &OpenMM::CustomAngleForce::getPerAngleParameterName;
  TermList list = internal_list(
      force, 3, parameters_of(force, force.getNumPerAngleParameters(), name_of, result), result);
  std::vector<int> atoms(3);
  std::vector<double> parameters;
  for (int i = 0; i < force.getNumAngles(); ++i) {
    force.getAngleParameters(i, atoms[0], atoms[1], atoms[2], parameters);
    list.add(atoms, to_words(parameters));
  }
  result.lists.push_back(std::move(list));
}

void read_custom(const OpenMM::CustomTorsionForce& force, Bonded& result) {
  const auto name_of = &OpenMM::CustomTorsionForce::getPerTorsionParameterName;
  TermList list = internal_list(
      force, 4, parameters_of(force, force.getNumPerTorsionParameters(), name_of, result), result);
  std::vector<int> atoms(4);
  std::vector<double> parameters;
  for (int i = 0; i < force.getNumTorsions(); ++i) {
    force.getTorsionParameters(i, atoms[0], atoms[1], atoms[2], atoms[3], parameters);
    list.add(atoms, to_words(parameters));
  }
  result.lists.push_back(std::move(list));
}

void read_custom(const OpenMM::CustomExternalForce& force, Bonded& result) {
  const auto name_of = &OpenMM::CustomExternalForce::getPerParticleParameterName;
  Lepton::PlaceholderFunction distance(6);
  TermList list = cartesian_list(
      Lepton::Parser::parse(force.getEnergyFunction(), {{"periodicdistance", &distance}}).optimize(), {""},
      false, parameters_of(force, force.getNumPerParticleParameters(), name_of, result, kDoubleReader),
      result);
  std::vector<int> atoms(1);
  std::vector<double> parameters;
  for (int i = 0; i < force.getNumParticles(); ++i) {
    force.getParticleParameters(i, atoms[0], parameters);
    list.add(atoms, to_double_words(parameters));
  }
  result.lists.push_back(std::move(list));
}

/// Compound and centroid bonds differ only in what their points are.
template <typename Impl, typename Force>
TermList read_points(const Force& force, int points, Bonded& result) {
  Variables variables = parameters_of(force, force.getNumPerBondParameters(), &Force::getPerBondParameterName,
                                      result, kDoubleReader);
  TermList list = cartesian_list(Impl::prepareExpression(force, {}), numbered(points),
                                 force.usesPeriodicBoundaryConditions(), std::move(variables), result);
  std::vector<int> atoms;
  std::vector<double> parameters;
  for (int i = 0; i < force.getNumBonds(); ++i) {
    force.getBondParameters(i, atoms, parameters);
    list.add(atoms, to_double_words(parameters));
  }
  return list;
}

void read_custom(const OpenMM::CustomCompoundBondForce& force, Bonded& result) {
  result.lists.push_back(
      read_points<OpenMM::CustomCompoundBondForceImpl>(force, force.getNumParticlesPerBond(), result));
}

void read_centroids(const OpenMM::CustomCentroidBondForce& force, const OpenMM::System& system,
                    Bonded& result) {
  CentroidList list{
      read_points<OpenMM::CustomCentroidBondForceImpl>(force, force.getNumGroupsPerBond(), result)};
  std::vector<std::vector<double>> weights;
  OpenMM::CustomCentroidBondForceImpl::computeNormalizedWeights(force, system, weights);
  for (int group = 0; group < force.getNumGroups(); ++group) {
    std::vector<int> atoms;
    std::vector<double> given_weights;
    force.getGroupParameters(group, atoms, given_weights);
    std::vector<Member>& members = list.groups.emplace_back();
    for (const int atom : atoms) {
      members.push_back({atom, weights[group][members.size()]});
    }
  }
  result.centroids.push_back(std::move(list));
}

template <typename... Forces>
void read_all_custom(const OpenMM::System& system, Bonded& result) {
  (std::ranges::for_each(forces_of<Forces>(system),
                         [&](const Forces* force) { read_custom(*force, result); }),
   ...);
}

}  // namespace

void read_custom_bonded(const OpenMM::System& system, Bonded& result) {
  using namespace OpenMM;
  read_all_custom<CustomCompoundBondForce, CustomExternalForce, CustomTorsionForce, CustomAngleForce,
                  CustomBondForce>(system, result);
  for (const CustomCentroidBondForce* force : forces_of<CustomCentroidBondForce>(system)) {
    read_centroids(*force, system, result);
  }
}

}  // namespace pleat::fast
