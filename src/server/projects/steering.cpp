// Stops, resumes, extends and prioritises runs and clones. A unit that is out is finished and counts.
#include "steering.h"

#include "new_runs.h"

namespace pleat::server {
namespace {

void require_growth(RunTables& runs, const ChosenRun& chosen, Scope scope, const SteeringChange& change) {
  const Run& run = chosen.run;
  if (scope == Scope::kWholeRuns) {
    if (change.clones.value_or(run.clones) < run.clones ||
        change.gens.value_or(run.steering.gens) < run.steering.gens) {
      throw Conflict(
          "run {} has {} clones and {} generations, and cannot shrink. Give the new totals, or stop it",
          run.run, run.clones, run.steering.gens);
    }
  } else if (change.gens) {
    for (const auto& [clone, latest] : runs.progress(run.project, run.run)) {
      if (chosen.has(clone.clone) && *change.gens < clone.steering.gens) {
        throw Conflict(
            "clone {} of run {} has {} generations, and cannot shrink. Give the new total, or stop it",
            clone.clone, run.run, clone.steering.gens);
      }
    }
  }
}

}  // namespace

void steer_locked(Database& database, std::int64_t project, const std::vector<ChosenRun>& chosen, Scope scope,
                  const SteeringChange& change) {
  if (change.clones) {
    std::int64_t trajectories = count_trajectories(database.runs.of(project));
    for (const ChosenRun& one : chosen) {
      trajectories += std::max(0, *change.clones - one.run.clones);
    }
    require_few_enough(trajectories);
  }
  for (const auto& [run, clones] : chosen) {
    for (std::size_t i = 0; i < clones.size() && !run.withdrawn; ++i) {
      database.runs.steer(run, scope == Scope::kClones ? std::optional(clones[i]) : std::nullopt, change);
    }
  }
  if (change.clones || change.gens) {
    database.runs.queue(project, {chosen.front().run.run, chosen.back().run.run});
    database.catalog.count_planned_units(project);
  }
}

std::int64_t steer_clones(Database& database, std::int64_t project, const Selection& selection,
                          const SteeringChange& change) {
  const Scope scope = selection.clones.empty() ? Scope::kWholeRuns : Scope::kClones;
  if (scope == Scope::kClones && change.clones) {
    throw UsageError("--clones adds clones to whole runs, so leave out --clone");
  }
  database.catalog.required_project(project);
  std::int64_t count = 0;
  database.transaction([&] {
    require_open(database.catalog.project(project, Read::kForUpdate).value());
    const std::vector<ChosenRun> chosen = select_clones(database.runs.of(project), selection);
    for (const ChosenRun& one : chosen) {
      require_growth(database.runs, one, scope, change);
      for (const auto& [first, last] : one.clones) {
        count += one.run.withdrawn ? 0 : std::max(last - first + 1, change.clones.value_or(0));
      }
    }
    if (count == 0) {
      throw Conflict(
          "run {} is withdrawn, since the result that it began from has been invalidated. Add a new run",
          chosen.front().run.run);
    }
    steer_locked(database, project, chosen, scope, change);
  });
  return count;
}

}  // namespace pleat::server
