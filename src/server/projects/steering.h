#pragma once

#include <vector>

#include "pleat/server/projects/projects.h"

namespace pleat::server {

/// A change to whole runs also holds for the clones that they get later.
enum class Scope { kWholeRuns, kClones };

/// Inside a transaction that has locked the project. It passes over withdrawn runs.
void steer_locked(Database& database, std::int64_t project, const std::vector<ChosenRun>& chosen, Scope scope,
                  const SteeringChange& change);

}  // namespace pleat::server
