// core.xml: how a unit is to be run and what it records. docs/core.md lists the options.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pleat::unitfile {

/// Which atoms a trajectory holds. The bounds are inclusive and narrow the other choices.
struct AtomSelection {
  /// Leave out water.
  bool solute = false;
  /// Ascending and counted from 0. Empty for every atom.
  std::vector<int> indices;
  int min_atom = 0;
  std::optional<int> max_atom;

  /// Only the core can tell solute from water, so this takes no account of `solute`.
  std::vector<std::int64_t> among(std::int64_t atoms) const;
  bool operator==(const AtomSelection&) const = default;
};

struct Minimization {
  bool enabled = false;
  /// kJ/mol/nm
  double tolerance = 10;
  /// 0 for no limit.
  int max_iterations = 5000;
  /// Iterations between log lines; 0 for none.
  int report_interval = 5;
};

/// What the table of energies holds.
struct EnergySettings {
  std::int64_t interval = 0;
  /// The global parameters in which the thermodynamic states differ.
  std::vector<std::string> parameters;
  /// Each has a value for each of those parameters.
  std::vector<std::vector<double>> states;
  /// For the reduced potentials. complete_energies() fills it in if the file does not give it.
  std::optional<double> kelvin;
  /// The parameters by which the system asks for the derivative, and whether that covers every force. Only
  /// complete_energies() knows.
  std::map<std::string, bool> derivatives;
  /// The integrator's, as complete_energies() finds them.
  int force_groups = -1;
};

/// Intervals are in steps, with percentages already worked out; 0 means never.
struct Settings {
  std::int64_t steps = 0;
  std::int64_t checkpoint_interval = 0;

  std::int64_t xtc_interval = 0;
  AtomSelection xtc_atoms;
  std::int64_t trr_interval = 0;
  AtomSelection trr_atoms;
  bool trr_forces = false;
  std::int64_t viewer_interval = 0;
  /// Lighter molecules are left out of the viewer's files. In daltons.
  double viewer_min_mass = 0;
  std::int64_t globals_interval = 0;
  std::string globals_file = "globals.csv";

  EnergySettings energies;
  /// single, mixed or double
  std::string precision = "single";
  /// Nothing unless the file gives them.
  std::optional<bool> disable_pme_stream;
  std::optional<bool> blocking_sync;
  bool disable_fast_path = false;
  Minimization minimization;

  /// kJ/mol/nm
  double force_tolerance = 5;
  /// kJ/mol
  double energy_tolerance = 10;
  int max_retries = 2;
  bool test_checkpoints = true;

  /// One for each thing that is skipped, such as an unknown option, as "core.xml:LINE: ...".
  std::vector<std::string> warnings;
};

/// Throws an Error of the form "NAME:LINE: cause". `steps`, if given, replaces numSteps.
Settings parse_settings(std::string_view bytes, std::string_view file_name,
                        std::optional<std::int64_t> steps = std::nullopt);

/// The same core.xml, but that it does not ask for minimisation.
std::string without_minimization(std::string_view bytes, std::string_view file_name);

}  // namespace pleat::unitfile
