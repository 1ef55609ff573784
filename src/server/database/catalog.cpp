// The site, its cores and its projects.
#include <algorithm>

#include "pleat/base/text.h"

#include "tables.h"

namespace pleat::server {

const Project* Catalog::find(std::int64_t project) const {
  const auto found = std::ranges::find(projects, project, &Project::id);
  return found == projects.end() ? nullptr : &*found;
}

std::shared_ptr<const Catalog> CatalogTables::current() {
  const std::int64_t revision = pool_->integer("SELECT revision FROM site");
  std::unique_lock lock(mutex_);
  if (latest_ && latest_->site.revision == revision) {
    return latest_;
  }
  lock.unlock();
  // The revision is read first, so a change in between only causes another reload.
  auto fresh = std::make_shared<const Catalog>(Catalog{
      sql::get<SiteRecord>(*pool_, "", {}), sql::select<CoreRecord>(*pool_, "ORDER BY published DESC"),
      sql::select<Project>(*pool_, "ORDER BY id")});
  lock.lock();
  return latest_ = std::move(fresh);
}

void CatalogTables::note_change() {
  pool_->execute("UPDATE site SET revision = revision + 1");
}

void CatalogTables::set_addresses(const Addresses& addresses) {
  pool_->execute("UPDATE site SET url = ?, collection_urls = ?, url_since = ?",
                 {addresses.url, join(addresses.collection_urls, " "), addresses.since});
  note_change();
}

void CatalogTables::set_restored(WallTime time) {
  pool_->execute("UPDATE site SET restored = ?", {time});
  note_change();
}

void CatalogTables::set_store(const std::string& store) {
  pool_->execute("UPDATE site SET store = ?", {store});
  note_change();
}

void CatalogTables::add_core(const CoreRecord& core) {
  pool_->execute("DELETE FROM cores WHERE key = ?", {core.key});
  sql::insert(*pool_, core);
  note_change();
}

void CatalogTables::set_core_state(const std::string& key, CoreState state) {
  pool_->execute("UPDATE cores SET state = ? WHERE key = ?", {std::string(kCoreStateNames.of(state)), key});
  if (state == CoreState::kWithdrawn) {
    // Any host's failures may have been this core's.
    HostTables(pool_).forgive_all();
  }
  note_change();
}

void CatalogTables::add_project(const Project& project) {
  sql::insert(*pool_, project);
  note_change();
}

std::optional<Project> CatalogTables::project(std::int64_t id, Read read) {
  return sql::find<Project>(*pool_, "WHERE id = ?", {id}, read);
}

Project CatalogTables::required_project(std::int64_t id) {
  if (std::optional<Project> found = project(id)) {
    return *std::move(found);
  }
  throw NotFound("there is no project {}. List them with pleat-server status", id);
}

void CatalogTables::update_project(const Project& before, const Project& after) {
  sql::update(*pool_, after);
  if (after.state == ProjectState::kRetired && before.state != after.state) {
    HostTables(pool_).forgive(after.id);
  }
  note_change();
}

void CatalogTables::hold_project(std::int64_t id) {
  pool_->execute("SELECT id FROM projects WHERE id = ? FOR SHARE", {id});
}

void CatalogTables::lock_projects() {
  pool_->query("SELECT id FROM projects ORDER BY id FOR UPDATE");
}

void CatalogTables::count_planned_units(std::int64_t project) {
  pool_->execute(
      "UPDATE projects SET planned_units = (SELECT coalesce(sum(gens), 0) FROM clones WHERE project = ?) "
      "WHERE id = ?",
      {project, project});
  note_change();
}

}  // namespace pleat::server
