// Frees the disk of what a project no longer needs. Both work while the server runs, and can be repeated.
#pragma once

#include "pleat/server/storage/site.h"

namespace pleat::server {

struct PruneOptions {
  std::int64_t project = 0;
  /// Also keep the final state of each generation whose count is a multiple of this; 0 for none.
  int keep_every = 0;
  /// If it is given, the results that this export holds go too.
  fs::path export_folder;
};

/// Is called once `report` has said what will go. Nothing changes unless it returns true.
using Consent = std::function<bool()>;

/// If a result is damaged, it does the others and then throws.
void prune_project(Site& site, const PruneOptions& options, const Report& report, const Consent& consent);
/// The project must be retired.
void remove_project(Site& site, std::int64_t project, const Report& report, const Consent& consent);

}  // namespace pleat::server
