// Runs on their way into a project: checked, and laid out as they will be stored.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "pleat/server/projects/projects.h"

#include "run_folders.h"

namespace pleat::server {

struct NewRun {
  /// Its number is only a guess until it is committed.
  Run record;
  /// The researcher's, for messages.
  fs::path folder;
  fs::path staged;
  std::int64_t steps = 0;
  Precision precision = Precision::kSingle;
  bool has_energies = false;
  bool needs_trial = true;
  std::set<std::string> xml_terms;

  double work() const { return static_cast<double>(record.atoms) * static_cast<double>(steps); }
};

class NewRuns {
 public:
  /// `pattern` has the project, the first number, the clones and the steering. Throws if any run is unsound.
  NewRuns(Site& site, const ProjectSpec& spec, const Run& pattern, const Report& report);

  /// Stores the inputs, and adds the runs after those that the project has. `open_project` is called inside
  /// the transaction, and returns the project, locked. If this throws, nothing remains.
  void commit(const std::function<Project()>& open_project);

  std::vector<NewRun> runs;

 private:
  NewRun stage(const fs::path& folder, const ProjectSpec& spec, Run record, const Report& report);
  void record(const Project& before);

  Site& site_;
  Scratch scratch_;
  Topologies topologies_;
};

/// Throws if a project cannot have so many clones.
void require_few_enough(std::int64_t trajectories);
std::int64_t count_trajectories(const std::vector<Run>& runs);
/// Throws Conflict if it is retired.
void require_open(const Project& project);

}  // namespace pleat::server
