// What each project has in the store, and the removal of a project.
#include "tables.h"

namespace pleat::server {
namespace {

void collect_keys(sql::Pool& pool, const char* statement, const sql::Row& parameters,
                  std::set<std::string>& keys) {
  for (sql::Row& row : pool.query(statement, parameters)) {
    keys.insert(std::move(row[0].bytes));
  }
}

}  // namespace

void sql::visit(Columns& column, StoredPayload& payload) {
  column.table = "payloads";
  column("key", payload.key);
  column("project", payload.project);
  column("bytes", payload.bytes);
  column("time", payload.time);
  column("kept", payload.kept, kKeptNames);
  column("pending", payload.pending);
  column("export", payload.export_folder);
}

std::vector<StoredPayload> StorageTables::unmeasured_results(std::int64_t project, WallTime since,
                                                             int limit) {
  constexpr const char* kStatement =
      "SELECT name, made FROM ("
      "SELECT result_key AS name, done_at AS made FROM units WHERE project = ? AND state = 'done' AND "
      "done_at >= ? "
      "UNION ALL SELECT evidence_key, time FROM failures WHERE project = ? AND time >= ? "
      "UNION ALL SELECT key, time FROM invalidations WHERE project = ? AND time >= ?) AS stored "
      "WHERE name <> '' AND (SELECT count(*) FROM payloads WHERE payloads.key = stored.name) = 0 "
      "ORDER BY made LIMIT ?";
  std::vector<StoredPayload> payloads;
  for (sql::Row& row : pool_->query(kStatement, {project, since, project, since, project, since, limit})) {
    payloads.push_back({std::move(row[0].bytes), project, 0, WallTime(Duration(row[1].integer))});
  }
  return payloads;
}

std::vector<std::string> StorageTables::unmeasured_inputs(std::int64_t project) {
  std::set<std::string> keys;
  collect_keys(*pool_,
               "SELECT inputs_key FROM runs WHERE project = ? AND "
               "(SELECT count(*) FROM payloads WHERE key = inputs_key) = 0",
               {project}, keys);
  return {keys.begin(), keys.end()};
}

WallTime StorageTables::latest_measured(std::int64_t project, WallTime now) {
  return WallTime(Duration(pool_->integer(
      "SELECT coalesce(max(time), 0) FROM payloads WHERE project = ? AND time <= ?", {project, now})));
}

void StorageTables::add(const StoredPayload& payload) {
  sql::insert(*pool_, payload, "ON CONFLICT DO NOTHING");
}

void StorageTables::update(const StoredPayload& payload) {
  sql::update(*pool_, payload);
}

std::optional<StoredPayload> StorageTables::find(const std::string& key) {
  return sql::find<StoredPayload>(*pool_, "WHERE key = ?", {key});
}

bool StorageTables::lacks_state(const std::string& key) {
  return find(key).value_or(StoredPayload()).kept != Kept::kAll;
}

StorageUse StorageTables::use(std::int64_t project, WallTime now) {
  const sql::Row row = pool_
                           ->query(
                               "SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT), "
                               "CAST(coalesce(sum(CASE WHEN time >= ? THEN bytes ELSE 0 END), 0) AS BIGINT), "
                               "coalesce(min(time), 0) FROM payloads WHERE project = ?",
                               {now - std::chrono::days(1), project})
                           .at(0);
  return {static_cast<std::uint64_t>(row[0].integer), static_cast<std::uint64_t>(row[1].integer),
          row[2].integer > 0 ? std::optional(WallTime(Duration(row[2].integer))) : std::nullopt};
}

std::set<std::string> StorageTables::result_keys(std::int64_t project) {
  std::set<std::string> keys;
  for (const char* statement :
       {"SELECT result_key FROM units WHERE project = ?", "SELECT resume_key FROM units WHERE project = ?",
        "SELECT evidence_key FROM failures WHERE project = ?",
        "SELECT key FROM invalidations WHERE project = ?"}) {
    collect_keys(*pool_, statement, {project}, keys);
  }
  return keys;
}

std::set<std::string> StorageTables::input_and_core_keys() {
  std::set<std::string> keys;
  collect_keys(*pool_, "SELECT inputs_key FROM runs", {}, keys);
  collect_keys(*pool_, "SELECT key FROM cores", {}, keys);
  return keys;
}

void StorageTables::remove_project(std::int64_t project) {
  constexpr const char* kItsUnits = "unit IN (SELECT id FROM units WHERE project = ?)";
  pool_->execute(
      fmt::format("DELETE FROM receipts WHERE attempt IN (SELECT id FROM attempts WHERE {})", kItsUnits),
      {project});
  for (const char* table : {"attempts", "legs"}) {
    pool_->execute(fmt::format("DELETE FROM {} WHERE {}", table, kItsUnits), {project});
  }
  for (const char* table : {"checks", "failures", "invalidations", "units", "clones", "runs", "payloads"}) {
    pool_->execute(fmt::format("DELETE FROM {} WHERE project = ?", table), {project});
  }
  pool_->execute("DELETE FROM projects WHERE id = ?", {project});
  pool_->execute("INSERT INTO removed_projects VALUES (?) ON CONFLICT DO NOTHING", {project});
  pool_->execute("UPDATE site SET revision = revision + 1");
}

bool StorageTables::was_removed(std::int64_t project) {
  return pool_->integer("SELECT count(*) FROM removed_projects WHERE id = ?", {project}) > 0;
}

}  // namespace pleat::server
