#include "model/custom_bonded.h"

#include <algorithm>

#include <OpenMM.h>
#include <lepton/Parser.h>
#include <openmm/internal/CustomCentroidBondForceImpl.h>
#include <openmm/internal/CustomCompoundBondForceImpl.h>

#include "support.h"

namespace pleat::fast {
namespace {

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
FormulaScope scope_of(const Force& force, int count, const std::string& (Force::*name_of)(int) const,
                      ForceFormulas& formulas, std::string_view reader = "term.parameter({})") {
  FormulaScope scope = formulas.scope_of(force);
  for (int i = 0; i < count; ++i) {
    scope.define((force.*name_of)(i), fmt::format(fmt::runtime(reader), i));
  }
  return scope;
}

template <typename Force>
TermList internal_list(const Force& force, int atoms, int count,
                       const std::string& (Force::*name_of)(int) const, ForceFormulas& formulas) {
  const std::string name = formulas.add_internal(force.getEnergyFunction(), atoms == 2 ? "r" : "theta",
                                                 scope_of(force, count, name_of, formulas));
  return {fmt::format("Internal<{}, {}, {}>", atoms, name, force.usesPeriodicBoundaryConditions())};
}

TermList cartesian_list(const Lepton::ParsedExpression& energy, const std::vector<std::string>& suffixes,
                        bool periodic, FormulaScope scope, ForceFormulas& formulas) {
  return {fmt::format("Cartesian<{}, {}>", suffixes.size(),
                      formulas.add_cartesian(energy, suffixes, periodic, std::move(scope)))};
}

std::vector<std::string> numbered(int points) {
  std::vector<std::string> suffixes;
  for (int point = 1; point <= points; ++point) {
    suffixes.push_back(std::to_string(point));
  }
  return suffixes;
}

TermList read_custom(const OpenMM::CustomBondForce& force, ForceFormulas& formulas) {
  const auto name_of = &OpenMM::CustomBondForce::getPerBondParameterName;
  TermList list = internal_list(force, 2, force.getNumPerBondParameters(), name_of, formulas);
  std::vector<int> atoms(2);
  std::vector<double> parameters;
  for (int i = 0; i < force.getNumBonds(); ++i) {
    force.getBondParameters(i, atoms[0], atoms[1], parameters);
    list.add(atoms, to_words(parameters));
  }
  return list;
}

TermList read_custom(const OpenMM::CustomAngleForce& force, ForceFormulas& formulas) {
  const auto name_of = &OpenMM::CustomAngleForce::getPerAngleParameterName;
  TermList list = internal_list(force, 3, force.getNumPerAngleParameters(), name_of, formulas);
  std::vector<int> atoms(3);
  std::vector<double> parameters;
  for (int i = 0; i < force.getNumAngles(); ++i) {
    force.getAngleParameters(i, atoms[0], atoms[1], atoms[2], parameters);
    list.add(atoms, to_words(parameters));
  }
  return list;
}

TermList read_custom(const OpenMM::CustomTorsionForce& force, ForceFormulas& formulas) {
  const auto name_of = &OpenMM::CustomTorsionForce::getPerTorsionParameterName;
  TermList list = internal_list(force, 4, force.getNumPerTorsionParameters(), name_of, formulas);
  std::vector<int> atoms(4);
  std::vector<double> parameters;
  for (int i = 0; i < force.getNumTorsions(); ++i) {
    force.getTorsionParameters(i, atoms[0], atoms[1], atoms[2], atoms[3], parameters);
    list.add(atoms, to_words(parameters));
  }
  return list;
}

TermList read_custom(const OpenMM::CustomExternalForce& force, ForceFormulas& formulas) {
  const auto name_of = &OpenMM::CustomExternalForce::getPerParticleParameterName;
  Lepton::PlaceholderFunction distance(6);
  TermList list = cartesian_list(
      Lepton::Parser::parse(force.getEnergyFunction(), {{"periodicdistance", &distance}}).optimize(), {""},
      false, scope_of(force, force.getNumPerParticleParameters(), name_of, formulas, kDoubleReader),
      formulas);
  std::vector<int> atoms(1);
  std::vector<double> parameters;
  for (int i = 0; i < force.getNumParticles(); ++i) {
    force.getParticleParameters(i, atoms[0], parameters);
    list.add(atoms, to_double_words(parameters));
  }
  return list;
}

/// Compound and centroid bonds differ only in what their points are.
template <typename Impl, typename Force>
TermList read_points(const Force& force, int points, ForceFormulas& formulas) {
  FormulaScope scope = scope_of(force, force.getNumPerBondParameters(), &Force::getPerBondParameterName,
                                formulas, kDoubleReader);
  TermList list = cartesian_list(Impl::prepareExpression(force, {}), numbered(points),
                                 force.usesPeriodicBoundaryConditions(), std::move(scope), formulas);
  std::vector<int> atoms;
  std::vector<double> parameters;
  for (int i = 0; i < force.getNumBonds(); ++i) {
    force.getBondParameters(i, atoms, parameters);
    list.add(atoms, to_double_words(parameters));
  }
  return list;
}

TermList read_custom(const OpenMM::CustomCompoundBondForce& force, ForceFormulas& formulas) {
  return read_points<OpenMM::CustomCompoundBondForceImpl>(force, force.getNumParticlesPerBond(), formulas);
}

CentroidList read_centroids(const OpenMM::CustomCentroidBondForce& force, const OpenMM::System& system,
                            ForceFormulas& formulas) {
  CentroidList list{
      read_points<OpenMM::CustomCentroidBondForceImpl>(force, force.getNumGroupsPerBond(), formulas)};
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
  return list;
}

template <typename... Forces>
void read_all_custom(const OpenMM::System& system, ForceFormulas& formulas, Bonded& result) {
  (std::ranges::for_each(forces_of<Forces>(system),
                         [&](const Forces* force) { result.lists.push_back(read_custom(*force, formulas)); }),
   ...);
}

}  // namespace

void read_custom_bonded(const OpenMM::System& system, ForceFormulas& formulas, Bonded& result) {
  using namespace OpenMM;
  read_all_custom<CustomCompoundBondForce, CustomExternalForce, CustomTorsionForce, CustomAngleForce,
                  CustomBondForce>(system, formulas, result);
  for (const CustomCentroidBondForce* force : forces_of<CustomCentroidBondForce>(system)) {
    result.centroids.push_back(read_centroids(*force, system, formulas));
  }
}

}  // namespace pleat::fast
