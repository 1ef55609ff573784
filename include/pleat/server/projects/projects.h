// The researcher's side: adding a project, watching it, and taking its trajectories out.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "pleat/contracts/unitfile/start_options.h"
#include "pleat/server/projects/project_change.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

/// How add_project() tries the runs.
struct DryRunOptions {
  /// 0 for no trial.
  std::int64_t steps = 200;
  /// OpenMM's name; empty for the best that this machine has.
  std::string platform;
  /// Take the credit, the timeout and the deadline from the measured cost.
  bool use_suggestions = false;
  /// This machine's GPUs, the preferred first; their ids are shown. Without it the variant for CPUs is tried.
  std::function<std::vector<protocol::GpuOffer>()> find_gpus;
};

struct ProjectSpec {
  std::int64_t id = 0;
  /// One run's folder, or a folder of them.
  fs::path inputs;
  unitfile::StartOptions start;
  /// Over the defaults. Without a precision, a core.xml that asks for double makes the project need it.
  ProjectChange terms;
  DryRunOptions trial;
};

/// Adds the whole project or, if it throws, nothing. `report` hears of each run, and of anything doubtful.
Project add_project(Site& site, const ProjectSpec& spec, const Report& report);
/// A project may gain clones and generations, but not lose any.
Project change_project(Database& database, RunCache& runs, std::int64_t id, const ProjectChange& change,
                       const Report& report);

std::string status_text(Site& site, WallTime now);
std::string status_json(Site& site, WallTime now);
/// The project's latest failures, one a line.
std::string failures_text(Site& site, std::int64_t project, int limit);

/// Throws if the unit does not exist yet.
Unit unit_at(Site& site, std::int64_t project, int run, int clone, int gen);
/// Writes what each failure's client said, and its logs.
void write_failure_logs(Site& site, const std::vector<Failure>& failures, Sink& output);
/// Copies the files of a finished unit into `out`.
void copy_unit_files(Site& site, const Unit& unit, const fs::path& out);

/// Joins each clone's finished generations into OUT/runR/cloneC.xtc, cloneC.trr and cloneC/globals.csv, and
/// lists them in OUT/runR/cloneC/parts.csv; with OUT/runR/topology.pdb if the run had a PDB file. Adds only
/// what an earlier export to `out` lacks. If a file cannot be made whole, it does the others and then throws.
void export_project(Site& site, std::int64_t project, const fs::path& out, const Report& report);

}  // namespace pleat::server
