// Everything that a unit records as it runs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "energy_table.h"
#include "process/session.h"
#include "tracked_file.h"
#include "viewer.h"

namespace pleat::core {

/// What the outputs that are due at one step need.
struct Frame {
  OpenMM::State state;
  std::map<std::string, double> integrator_globals;
  std::optional<Energies> energies;
};

/// The files in the work folder that grow with the steps.
std::vector<std::string> output_names(const unitfile::Settings& settings);

/// Appends to the files as it finds them. The const members are safe from any thread.
class Outputs {
 public:
  /// Throws a Fault if the unit selects atoms that the system lacks.
  Outputs(const Session& session, const unitfile::Settings& settings, const OpenMM::System& system,
          std::vector<std::vector<int>> molecules, std::int64_t start_step);

  /// The first step after `step` at which something is due; huge if there is none.
  std::int64_t next_step(std::int64_t step) const;
  /// The flags of OpenMM::State that the frame at `step` needs; 0 if nothing is due.
  int needs(std::int64_t step) const;

  /// Notes how the steps after `step` are made, unless those before were made in the same way.
  void begin_stretch(std::int64_t step, const coreapi::Opened& identity);
  void write(const Frame& frame);
  /// Makes the files durable and says how far they have come.
  std::vector<OutputMark> mark();

 private:
  Outputs(const Session& session, const unitfile::Settings& settings, const OpenMM::System& system,
          const Topology& topology, std::int64_t start_step);

  const unitfile::Settings& settings_;
  std::vector<int> xtc_atoms_;
  std::vector<int> trr_atoms_;
  std::optional<TrackedFile> xtc_;
  std::optional<TrackedFile> trr_;
  std::optional<TrackedFile> globals_;
  /// As the file had it when this launch began.
  std::string globals_header_;
  std::optional<EnergyTable> energy_table_;
  std::optional<TrackedFile> energies_;
  fs::path stretches_path_;
  std::optional<TrackedFile> stretches_;
  Viewer viewer_;
};

/// Whether `step` is a multiple of an interval that is not 0.
bool is_due(std::int64_t step, std::int64_t interval);
/// The first multiple of `interval` after `step`; huge if the interval is 0.
std::int64_t next_due(std::int64_t step, std::int64_t interval);

}  // namespace pleat::core
