// Checks OpenMM's serialised objects without OpenMM, as streams: a state may be larger than memory.
// Each call throws an Error, "WHAT:LINE: cause", on whatever unitfile::read_xml() refuses and on a number
// that is not finite. Files are plain, bzip2 or gzip, as their suffix says.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pleat/archive/compression.h"
#include "pleat/base/files.h"
#include "pleat/unitfile/dynamics.h"

namespace pleat::server {

using unitfile::kGasConstant;

struct SystemFacts {
  /// In daltons, one for each atom.
  std::vector<double> masses;
  std::int64_t degrees_of_freedom = 0;
};
SystemFacts scan_system(const fs::path& file, const std::string& what);

void scan_integrator(const fs::path& file, const std::string& what);

/// In picoseconds; 0 if the integrator does not say, or cannot be read.
double scan_step_size(const fs::path& integrator);

struct StateFacts {
  std::int64_t positions = 0;
  std::int64_t velocities = 0;
  double time_ps = 0;
  /// Old versions of OpenMM do not write it.
  std::optional<std::int64_t> step;
  /// In kJ/mol; 0 unless masses are given.
  double kinetic_energy = 0;
};
StateFacts scan_state(const fs::path& file, const std::string& what, std::span<const double> masses = {});
StateFacts scan_state(Source& input, archive::Compression compression, const std::string& what,
                      std::span<const double> masses = {});

}  // namespace pleat::server
