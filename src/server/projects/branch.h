// A run that begins somewhere in another, as its start.json says.
#pragma once

#include "pleat/contracts/unitfile/start_options.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

struct Branch {
  Parent parent;
  /// The folder's own files, else the parent's, and a state that is made of the parent's result.
  unitfile::Inputs inputs;
  /// The parent's; may be empty.
  fs::path topology;
  unitfile::StartOptions start;
  /// It has no system or integrator of its own, so its parent has shown that it runs.
  bool is_continuation = false;
};

/// `project` is the one that the run is for. The files that have to be made go into `scratch`.
Branch make_branch(Site& site, const fs::path& start_file, std::int64_t project,
                   const unitfile::StartOptions& start, const fs::path& scratch);

}  // namespace pleat::server
