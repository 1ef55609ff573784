// The researcher's side: adding a project and runs, and steering them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pleat/contracts/unitfile/start_options.h"
#include "pleat/server/projects/project_change.h"
#include "pleat/server/projects/selection.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

struct LocalGpu {
  /// As a client here would offer it, but with its name for an id.
  protocol::GpuOffer offer;
  std::string opencl_library;
};

/// This machine's GPUs, the preferred first.
using GpuFinder = std::function<std::vector<LocalGpu>()>;

/// How new runs are tried.
struct DryRunOptions {
  /// 0 for no trial.
  std::int64_t steps = 200;
  /// OpenMM's name; empty for the best that this machine has.
  std::string platform;
  /// Take the credit, the timeout and the deadline from the measured cost.
  bool use_suggestions = false;
  /// For inputs from someone who may not read the lab's keys.
  bool in_sandbox = false;
  /// Without it the variant for CPUs is tried.
  GpuFinder find_gpus;
};

struct ProjectSpec {
  std::int64_t id = 0;
  /// One run's folder, or a folder of them.
  fs::path inputs;
  unitfile::StartOptions start;
  /// Over the defaults. Without a precision, a core.xml that asks for double makes the project need it.
  ProjectChange terms;
  DryRunOptions trial;
  int priority = 0;
  /// The places of the runs' folders, by their names, if they are not to be in natural order.
  std::map<std::string, std::size_t> run_order;
};

/// Adds the whole project or, if it throws, nothing. `report` hears of each run, and of anything doubtful.
Project add_project(Site& site, const ProjectSpec& spec, const Report& report);
/// The same for further runs of a project. Of the terms, only the clones and generations count. Returns the
/// runs, with their numbers.
std::vector<Run> add_runs(Site& site, const ProjectSpec& spec, const Report& report);

/// A project may gain clones and generations, but not lose any. Every run that has fewer is raised to them.
Project change_project(Database& database, RunCache& runs, std::int64_t id, const ProjectChange& change,
                       const Report& report);

/// Changes all of the chosen clones or, if it throws, none. Returns how many they are.
std::int64_t steer_clones(Database& database, std::int64_t project, const Selection& selection,
                          const SteeringChange& change);

}  // namespace pleat::server
