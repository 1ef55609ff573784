// What a run's integrator does, as far as its XML tells.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pleat/contracts/unitfile/inputs.h"

namespace pleat::unitfile {

/// In kJ/mol/K.
inline constexpr double kGasConstant = 0.00831446261815324;

/// A section of a State that the core adds and OpenMM skips. docs/core.md describes it.
inline constexpr const char* kCarryoverElement = "Carryover";

/// Nothing switches a CompoundIntegrator while it runs, so all of this is about its current member.
struct Dynamics {
  /// The index of that member in each CompoundIntegrator, from the outside in.
  std::vector<int> member;
  /// In picoseconds; 0 if the integrator does not say.
  double step_ps = 0;
  bool changes_step = false;
  /// False if no step reads the velocities, as in Brownian dynamics. They then mean nothing.
  bool has_inertia = true;
  /// Those of the integrator's thermostats, in kelvin, ascending and each once.
  std::vector<double> temperatures;
  /// In kelvin: how much hotter than that a quantum thermal bath can make a vibration.
  double zero_point_temperature = 0;
  /// A bit for each force group that moves the atoms.
  int force_groups = -1;
  /// The variables that a CustomIntegrator sets. Some may be the system's parameters.
  std::set<std::string> assigned;
};

/// Of the inputs' integrator, or of the member that their state has made current. Errors name the file.
Dynamics read_dynamics(const Inputs& inputs);
/// Of an integrator by itself.
Dynamics read_dynamics(const fs::path& integrator);

}  // namespace pleat::unitfile
