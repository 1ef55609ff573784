// Measures a State in one pass. Its memory does not grow with the number of atoms.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "pleat/base/archive/tar.h"

#include "run_physics.h"

namespace pleat::server {

/// Counts and extremes are of the atoms that have mass. Energies are in kJ/mol.
struct StateSurvey {
  Origin head;
  std::optional<std::int64_t> step;
  std::int64_t positions = 0;
  std::int64_t velocities = 0;

  /// How many atoms lie on top of the one before them.
  std::int64_t stacked = 0;
  /// The largest error of a constraint, as a share of its length.
  double strain = 0;
  Constraint strained;

  double kinetic_energy = 0;
  std::optional<double> recorded_kinetic_energy;
  /// The largest component, in nm/ps.
  double top_speed = 0;
  /// Of the atoms that are too fast for a core to start from, the most that one has.
  double runaway_energy = 0;

  /// Loading a state puts these in the place of the integrator's and the system's own.
  std::vector<double> thermostat_kelvins;
  std::optional<std::size_t> current_scheme;
};

/// Closer than this, in nm, two atoms are on top of each other.
inline constexpr double kStackedDistance = 1e-3;

/// `see_position`, if given, gets every atom's. Throws if the file is not a whole State.
StateSurvey survey_state(const archive::Member& file, const Mechanics& mechanics, unitfile::Values values,
                         const std::function<void(std::int64_t atom, const Vec3&)>& see_position = {});
/// Reads only the file's beginning.
Origin read_origin(const archive::Member& file, const Mechanics& mechanics);

/// Which member is in use, if the element is of a CompoundIntegrator.
std::optional<std::size_t> current_integrator(const unitfile::XmlElement& element);
double kelvin_of(double kinetic_energy, double freedom);

}  // namespace pleat::server
