#include "model/offsets.h"

#include <algorithm>
#include <numeric>

#include <openmm/reference/SimTKOpenMMRealType.h>

namespace pleat::fast {
namespace {

using OpenMM::NonbondedForce;
/// By the number of the atom or the exception.
using OffsetsOf = std::map<int, std::vector<Offset>>;

/// `get` is the force's getter for either kind.
template <typename Getter>
OffsetsOf gather_offsets(const NonbondedForce& force, int count, Getter get, double charge_unit,
                         ForceFormulas& formulas) {
  OffsetsOf result;
  for (int i = 0; i < count; ++i) {
    std::string parameter;
    int owner = 0;
    Offset offset{};
    (force.*get)(i, parameter, owner, offset.charge, offset.sigma, offset.epsilon);
    offset.global = formulas.number_of(parameter);
    offset.charge *= charge_unit;
    result[owner].push_back(offset);
  }
  return result;
}

OffsetRange add_range(Nonbonded& result, const Offset& base, const std::vector<Offset>& offsets) {
  const auto first = static_cast<int>(result.offsets.size());
  result.offsets.push_back(base);
  result.offsets.insert(result.offsets.end(), offsets.begin(), offsets.end());
  return {first, static_cast<int>(result.offsets.size())};
}

/// How large a parameter is likely to become.
double likely_size(const NonbondedForce& force, const std::string& parameter) {
  double size = 1;
  for (int i = 0; i < force.getNumGlobalParameters(); ++i) {
    if (force.getGlobalParameterName(i) == parameter) {
      size = std::max(size, std::abs(force.getGlobalParameterDefaultValue(i)));
    }
  }
  return size;
}

void add_offset_atoms(const NonbondedForce& force, const OffsetsOf& of_atoms, const ForceFormulas& formulas,
                      Nonbonded& result) {
  std::vector<Offset> net(formulas.globals().size());
  for (const auto& [atom, offsets] : of_atoms) {
    Offset base{};
    force.getParticleParameters(atom, base.charge, base.sigma, base.epsilon);
    base.charge = result.charges[atom];
    double largest = std::abs(base.charge);
    bool varies_lennard_jones = false;
    for (const Offset& offset : offsets) {
      net[offset.global].global = offset.global;
      net[offset.global].charge += offset.charge;
      largest += std::abs(offset.charge) * likely_size(force, formulas.globals()[offset.global]);
      varies_lennard_jones |= offset.sigma != 0 || offset.epsilon != 0;
    }
    result.largest_charge = std::max(result.largest_charge, largest);
    result.offset_atoms.push_back({atom, add_range(result, base, offsets), varies_lennard_jones});
    if (varies_lennard_jones) {
      result.lennard_jones[atom].strength = -0.0F;
    }
  }
  result.net_charge =
      add_range(result, {.charge = std::accumulate(result.charges.begin(), result.charges.end(), 0.0)}, net);
}

}  // namespace

void read_offsets(const NonbondedForce& force, ForceFormulas& formulas, Nonbonded& result) {
  const OffsetsOf of_atoms =
      gather_offsets(force, force.getNumParticleParameterOffsets(),
                     &NonbondedForce::getParticleParameterOffset, std::sqrt(ONE_4PI_EPS0), formulas);
  OffsetsOf of_exceptions =
      gather_offsets(force, force.getNumExceptionParameterOffsets(),
                     &NonbondedForce::getExceptionParameterOffset, ONE_4PI_EPS0, formulas);
  add_offset_atoms(force, of_atoms, formulas, result);
  for (int index = 0; PairException & pair : result.exceptions) {
    if (of_exceptions.contains(index) || of_atoms.contains(pair.first) || of_atoms.contains(pair.second)) {
      pair.offsets = add_range(result, {0, pair.charges, pair.sigma, pair.epsilon}, of_exceptions[index]);
    }
    ++index;
  }
}

}  // namespace pleat::fast
