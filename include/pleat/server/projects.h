// The researcher's side: adding a project, watching it, and taking its trajectories out.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "pleat/server/site.h"

namespace pleat::server {

/// Takes one line for the user at a time.
using Report = std::function<void(const std::string&)>;

struct NewProject {
  /// The salt is filled in.
  Project project;
  /// One run's folder, or a folder of them.
  fs::path inputs;
  /// In kelvin; 0 keeps the state's velocities. By default it is read from the inputs.
  std::optional<double> temperature;
  bool share_gpu = false;
};

/// Adds the whole project or, if it throws, nothing.
void add_project(Site& site, const NewProject& wanted, const Report& report);

std::string status_text(Site& site, WallTime now);
std::string status_json(Site& site, WallTime now);

/// Joins each clone's finished generations into OUT/runR/cloneC.xtc, with OUT/runR/topology.pdb if the run
/// had a PDB file.
void export_project(Site& site, std::int64_t project, const fs::path& out, const Report& report);

}  // namespace pleat::server
