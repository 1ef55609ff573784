// Checks and stores the inputs of a project's runs.
#pragma once

#include "pleat/server/projects/projects.h"

namespace pleat::server {

struct CheckedRun {
  unitfile::Inputs inputs;
  std::int64_t atoms = 0;
  double temperature = 0;
  std::int64_t steps = 0;
  Precision precision = Precision::kSingle;
  bool has_energies = false;
  unitfile::Review review;
};

/// Throws with the cause if the simulation would not be the one that the files ask for.
CheckedRun check_run(const unitfile::Inputs& inputs, const unitfile::StartOptions& start,
                     std::optional<Precision> least_precision, const Report& report);
/// Nothing is synced, since the store does that when it takes the folder.
void store_run(const CheckedRun& run, const fs::path& folder);

}  // namespace pleat::server
