// Finds, checks and stores the inputs of a project's runs.
#pragma once

#include "pleat/server/projects/projects.h"

namespace pleat::server {

struct CheckedRun {
  unitfile::Inputs inputs;
  /// May be empty.
  fs::path pdb;
  std::int64_t atoms = 0;
  double temperature = 0;
  std::int64_t steps = 0;
  Precision precision = Precision::kSingle;
  unitfile::Review review;
};

/// `inputs` itself, or its folders in natural order.
std::vector<fs::path> run_folders(const fs::path& inputs, const Report& report);
/// Throws with the cause if the simulation would not be the one that the files ask for.
CheckedRun check_run(const fs::path& folder, const ProjectSpec& spec, const Report& report);
void store_run(const CheckedRun& run, const fs::path& folder);

}  // namespace pleat::server
