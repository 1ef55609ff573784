// The site, its cores and its projects.
#include <algorithm>

#include "pleat/base/text.h"

#include "tables.h"

namespace pleat::server {

const Project* Catalog::find(std::int64_t project) const {
  const auto found = std::ranges::find(projects, project, &Project::id);
  return found == projects.end() ? nullptr : &*found;
}

struct Database::Cache {
  std::mutex mutex;
  std::shared_ptr<const Catalog> catalog;
};

Database::Database(const std::string& location)
    : pool_(std::make_unique<sql::Pool>(location)), cache_(std::make_unique<Cache>()) {
  pool_->with_connection(sql::require_current_format);
}

Database::~Database() = default;

void Database::transaction(const std::function<void()>& work, Transaction kind) {
  pool_->with_connection([&](sql::Connection& connection) { sql::transact(connection, kind, work); });
}

std::shared_ptr<const Catalog> Database::catalog() {
  return catalog_at(pool_->integer("SELECT revision FROM site"));
}

std::shared_ptr<const Catalog> Database::catalog_at(std::int64_t revision) {
  std::unique_lock lock(cache_->mutex);
  if (cache_->catalog && cache_->catalog->site.revision == revision) {
    return cache_->catalog;
  }
  lock.unlock();
  // The revision is read first, so a change in between only causes another reload.
  auto fresh = std::make_shared<const Catalog>(Catalog{
      sql::get<SiteRecord>(*pool_, "", {}), sql::select<CoreRecord>(*pool_, "ORDER BY published DESC"),
      sql::select<Project>(*pool_, "ORDER BY id")});
  lock.lock();
  return cache_->catalog = std::move(fresh);
}

void Database::note_change() {
  pool_->execute("UPDATE site SET revision = revision + 1");
}

void Database::set_addresses(const Addresses& addresses) {
  pool_->execute("UPDATE site SET url = ?, collection_urls = ?",
                 {addresses.url, join(addresses.collection_urls, " ")});
  note_change();
}

void Database::set_store(const std::string& store) {
  pool_->execute("UPDATE site SET store = ?", {store});
  note_change();
}

void Database::add_core(const CoreRecord& core) {
  pool_->execute("DELETE FROM cores WHERE key = ?", {core.key});
  sql::insert(*pool_, core);
  note_change();
}

void Database::set_core_state(const std::string& key, CoreState state) {
  pool_->execute("UPDATE cores SET state = ? WHERE key = ?", {std::string(kCoreStateNames.of(state)), key});
  if (state == CoreState::kWithdrawn) {
    // Any host's failures may have been this core's.
    forgive_all_hosts();
  }
  note_change();
}

void Database::add_clones(std::int64_t project, int first, int end) {
  pool_->execute(
      "WITH RECURSIVE numbers (clone) AS (SELECT ? UNION ALL SELECT clone + 1 FROM numbers WHERE clone + 1 < "
      "?) "
      "INSERT INTO units (project, run, clone, gen) "
      "SELECT project, run, clone, 0 FROM numbers, runs WHERE project = ? ORDER BY clone, run",
      {first, end, project});
}

void Database::add_project(const Project& project, const std::vector<Run>& runs) {
  sql::insert(*pool_, project);
  for (const Run& run : runs) {
    sql::insert(*pool_, run);
  }
  add_clones(project.id, 0, project.clones);
  note_change();
}

std::optional<Project> Database::project(std::int64_t id, Read read) {
  return sql::find<Project>(*pool_, "WHERE id = ?", {id}, read);
}

void Database::update_project(const Project& before, const Project& after) {
  sql::update(*pool_, after);
  if (after.clones > before.clones) {
    add_clones(after.id, before.clones, after.clones);
  }
  if (after.gens > before.gens) {
    pool_->execute(
        "INSERT INTO units (project, run, clone, gen, start_key) SELECT project, run, clone, gen + 1, "
        "result_key "
        "FROM units WHERE project = ? AND state = 'done' AND gen = ? ORDER BY clone, run",
        {after.id, before.gens - 1});
  }
  if (after.state == ProjectState::kRetired && before.state != after.state) {
    forgive_hosts(after.id);
  }
  note_change();
}

bool Database::has_gen(std::int64_t project, int gen) {
  std::unique_lock lock(cache_->mutex);
  const std::shared_ptr<const Catalog> known = cache_->catalog;
  lock.unlock();
  // That may be old, but a project only ever grows.
  const Project* found = known ? known->find(project) : nullptr;
  return (found != nullptr && gen < found->gens) ||
         gen < pool_->integer("SELECT gens FROM projects WHERE id = ? FOR SHARE", {project});
}

Run Database::run(std::int64_t project, int run) {
  return sql::get<Run>(*pool_, "WHERE project = ? AND run = ?", {project, run});
}

}  // namespace pleat::server
