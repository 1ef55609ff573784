// The rows go first, so that nothing names a file that is gone. Running it again removes any files that are
// left.
#include "pleat/base/text.h"
#include "pleat/server/pruning/pruning.h"

#include "leftovers.h"
#include "measuring.h"

namespace pleat::server {
namespace {

void discard_files_of(const PayloadStore& store, std::int64_t project) {
  const std::string results = fmt::format("results/{}", project);
  for (const auto& [key, time] : store.list(results, kResultKeyDepth)) {
    store.discard(key);
  }
  remove_tree(store.locate(results));
  for (const auto& [key, time] : store.list("inputs", kInputKeyDepth)) {
    if (key.starts_with(fmt::format("inputs/{}-", project))) {
      store.discard(key);
      std::error_code not_empty;
      fs::remove(store.locate(key).parent_path(), not_empty);
    }
  }
}

}  // namespace

void remove_project(Site& site, std::int64_t project, const Report& report, const Consent& consent) {
  Database& database = site.database;
  if (database.storage.was_removed(project)) {
    report(fmt::format("Project {} has been removed before. This will remove any of its files that are left",
                       project));
  } else if (database.catalog.required_project(project).state != ProjectState::kRetired) {
    throw Conflict(
        "project {0} is not retired. Export it, and then run pleat-server retire with --project {0}",
        project);
  } else {
    measure_project(database, site.store, project, wall_now());
    report(
        fmt::format("This will remove project {} for good: its inputs, its {} results and its logs, of {}. "
                    "The points that it gave stay",
                    project, database.units.count(project, wall_now()).done,
                    format_size(database.storage.use(project, wall_now()).bytes)));
  }
  if (!consent()) {
    return;
  }
  const io::FileLock no_backup = site.store.lock_contents(io::FileLock::Kind::kExclusive);
  database.transaction([&] {
    database.catalog.lock_projects();
    database.storage.remove_project(project);
  });
  discard_files_of(site.store, project);
  report(fmt::format("Removed project {}", project));
}

}  // namespace pleat::server
