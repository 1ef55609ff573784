#include "energy_table.h"

#include <algorithm>

#include <openmm/CMMotionRemover.h>
#include <openmm/NonbondedForce.h>
#include <openmm/internal/NonbondedForceImpl.h>

#include "pleat/contracts/unitfile/energies.h"

namespace pleat::core {
namespace {

/// As OpenMM's StateDataReporter counts them.
int count_degrees_of_freedom(const OpenMM::System& system) {
  int count = 0;
  for (int atom = 0; atom < system.getNumParticles(); ++atom) {
    count += system.getParticleMass(atom) > 0 ? 3 : 0;
  }
  for (int i = 0; i < system.getNumConstraints(); ++i) {
    int first = 0;
    int second = 0;
    double length = 0;
    system.getConstraintParameters(i, first, second, length);
    count -= system.getParticleMass(first) > 0 || system.getParticleMass(second) > 0 ? 1 : 0;
  }
  bool holds_centre = false;
  for (int i = 0; i < system.getNumForces(); ++i) {
    holds_centre =
        holds_centre || dynamic_cast<const OpenMM::CMMotionRemover*>(&system.getForce(i)) != nullptr;
  }
  return std::max(1, count - (holds_centre ? 3 : 0));
}

/// In kJ/mol: what a barostat adds to the potential, which is pV less a membrane's surface tension times its
/// area.
double barostat_energy(const OpenMM::State& state) {
  constexpr double kKjPerMolPerBarNm3 = 0.0602214076;
  const auto value_of = [&](const char* name) {
    const auto found = state.getParameters().find(name);
    return found == state.getParameters().end() ? 0 : found->second;
  };
  const double pressure =
      value_of("MonteCarloPressure") + value_of("MembraneMonteCarloPressure") +
      (value_of("MonteCarloPressureX") + value_of("MonteCarloPressureY") + value_of("MonteCarloPressureZ")) /
          3;
  OpenMM::Vec3 a, b, c;
  state.getPeriodicBoxVectors(a, b, c);
  return kKjPerMolPerBarNm3 * (pressure * state.getPeriodicBoxVolume() -
                               value_of("MembraneMonteCarloSurfaceTension") * a[0] * b[1]);
}

/// In kJ/mol nm^3, for each state. OpenMM fixes a NonbondedForce's dispersion correction at the parameters'
/// defaults, so the run that samples another state has another one than this context would give there.
std::vector<double> dispersion_changes(const unitfile::EnergySettings& settings,
                                       const OpenMM::System& system) {
  using OpenMM::NonbondedForce;
  std::vector<double> changes(settings.states.size());
  for (int i = 0; i < system.getNumForces() && !changes.empty(); ++i) {
    const auto* own = dynamic_cast<const NonbondedForce*>(&system.getForce(i));
    if (own == nullptr || own->getNumParticleParameterOffsets() == 0 || !own->getUseDispersionCorrection() ||
        own->getNonbondedMethod() == NonbondedForce::LJPME || !own->getIncludeDirectSpace() ||
        ((settings.force_groups >> own->getForceGroup()) & 1) == 0) {
      continue;
    }
    const double fixed = OpenMM::NonbondedForceImpl::calcDispersionCorrection(system, *own);
    NonbondedForce other = *own;
    for (std::size_t state = 0; state < changes.size(); ++state) {
      for (int global = 0; global < other.getNumGlobalParameters(); ++global) {
        const auto listed = std::ranges::find(settings.parameters, other.getGlobalParameterName(global));
        if (listed != settings.parameters.end()) {
          other.setGlobalParameterDefaultValue(global,
                                               settings.states[state][listed - settings.parameters.begin()]);
        }
      }
      changes[state] += OpenMM::NonbondedForceImpl::calcDispersionCorrection(system, other) - fixed;
    }
  }
  return changes;
}

struct Derivatives {
  std::map<std::string, double> whole;
  std::map<std::string, double> partial;
};

/// Platforms differ in what else they report: OpenMM's give 0 for each parameter that no force asks about.
Derivatives derivatives_of(const OpenMM::State& state, const unitfile::EnergySettings& settings) {
  Derivatives derivatives;
  for (const auto& [name, is_whole] : settings.derivatives) {
    const std::map<std::string, double>& reported = state.getEnergyParameterDerivatives();
    // A force with no terms may report nothing.
    (is_whole ? derivatives.whole : derivatives.partial)[name] =
        reported.contains(name) ? reported.at(name) : 0;
  }
  return derivatives;
}

}  // namespace

EnergyTable::EnergyTable(const unitfile::EnergySettings& settings, const OpenMM::System& system)
    : settings_(settings),
      state_columns_(unitfile::state_columns(settings)),
      dispersion_changes_(dispersion_changes(settings, system)),
      degrees_of_freedom_(count_degrees_of_freedom(system)) {}

EnergyTable::Cells EnergyTable::named_cells(const Energies& energies,
                                            const std::map<std::string, double>& variables) const {
  const OpenMM::State& state = energies.state;
  const double kt = unitfile::kGasConstant * settings_.kelvin.value_or(0);
  Cells cells;
  const auto add = [&](const char* kind, const std::map<std::string, double>& values, double unit) {
    for (const auto& [name, value] : values) {
      cells.emplace_back(unitfile::energy_column(kind, name), value / unit);
    }
  };
  if (settings_.kelvin) {
    cells.emplace_back("kT", kt);
  }
  add("parameter", state.getParameters(), 1);
  add("variable", variables, 1);
  const auto [whole, partial] = derivatives_of(state, settings_);
  add("dU/d", whole, 1);
  if (settings_.kelvin) {
    add("du/d", whole, kt);
  }
  add("incomplete_dU/d", partial, 1);
  if (!settings_.states.empty()) {
    const std::optional<std::size_t> sampled = unitfile::find_state(settings_, state.getParameters());
    cells.emplace_back("state", sampled ? static_cast<double>(*sampled) : -1);
  }
  const double of_barostat = barostat_energy(state);
  for (std::size_t i = 0; i < state_columns_.size(); ++i) {
    const double of_dispersion = dispersion_changes_[i] / state.getPeriodicBoxVolume();
    cells.emplace_back(state_columns_[i], (energies.potentials[i] + of_dispersion + of_barostat) / kt);
  }
  return cells;
}

std::string EnergyTable::row(const Energies& energies, const std::map<std::string, double>& variables,
                             Header header) const {
  const OpenMM::State& state = energies.state;
  const double kelvin = 2 * state.getKineticEnergy() / (degrees_of_freedom_ * unitfile::kGasConstant);
  std::string names(unitfile::kLeadingEnergyColumns);
  std::string values =
      fmt::format("{},{:.15g},{},{},{},{}", state.getStepCount(), state.getTime(), state.getPotentialEnergy(),
                  state.getKineticEnergy(), kelvin, state.getPeriodicBoxVolume());
  for (const auto& [name, value] : named_cells(energies, variables)) {
    names += "," + name;
    values += fmt::format(",{}", value);
  }
  return (header == Header::kWith ? names + '\n' : "") + values + '\n';
}

}  // namespace pleat::core
