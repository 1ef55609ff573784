#include <algorithm>

#include "pleat/base/text.h"

#include "tables.h"

namespace pleat::server {
namespace {

using sql::blob;
using sql::columns_of;
using sql::Row;

std::vector<Standing> standings(sql::Pool& pool, const char* name, int limit) {
  std::vector<Standing> all;
  for (Row& row :
       pool.query(fmt::format("SELECT {}, CAST(sum(units) AS BIGINT), CAST(sum(credit) AS BIGINT) FROM "
                              "contributions GROUP BY 1 ORDER BY 3 DESC, 2 DESC, 1 LIMIT ?",
                              name),
                  {limit})) {
    all.push_back({std::move(row[0].bytes), row[1].integer, row[2].integer});
  }
  return all;
}

}  // namespace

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
  const std::int64_t revision = pool_->integer("SELECT revision FROM site");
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
  sql::insert(*pool_, columns_of(core));
  note_change();
}

void Database::set_core_state(const std::string& key, CoreState state) {
  pool_->execute("UPDATE cores SET state = ? WHERE key = ?", {std::string(kCoreStateNames.of(state)), key});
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
  sql::insert(*pool_, columns_of(project));
  for (const Run& run : runs) {
    sql::insert(*pool_, columns_of(run));
  }
  add_clones(project.id, 0, project.clones);
  note_change();
}

std::optional<Project> Database::project(std::int64_t id, Read read) {
  return sql::find<Project>(*pool_, "WHERE id = ?", {id}, read);
}

void Database::update_project(const Project& before, const Project& after) {
  sql::update(*pool_, columns_of(after));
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
  note_change();
}

int Database::lock_gens(std::int64_t project) {
  return static_cast<int>(pool_->integer("SELECT gens FROM projects WHERE id = ? FOR SHARE", {project}));
}

Run Database::run(std::int64_t project, int run) {
  return sql::get<Run>(*pool_, "WHERE project = ? AND run = ?", {project, run});
}

void Database::add_unit(const Unit& unit) {
  pool_->execute("INSERT INTO units (project, run, clone, gen, start_key) VALUES (?, ?, ?, ?, ?)",
                 {unit.project, unit.run, unit.clone, unit.gen, unit.start_key});
}

void Database::update_unit(const Unit& unit) {
  Unit stored = unit;
  if (unit.state != UnitState::kRunning) {
    stored.holder.clear();
    stored.reissue_at = {};
  }
  sql::update(*pool_, columns_of(std::move(stored)));
}

Unit Database::unit(std::int64_t id, Read read) {
  return sql::get<Unit>(*pool_, "WHERE id = ?", {id}, read);
}

std::optional<Unit> Database::find_unit(std::int64_t project, int run, int clone, int gen) {
  return sql::find<Unit>(*pool_, "WHERE project = ? AND run = ? AND clone = ? AND gen = ?",
                         {project, run, clone, gen});
}

std::optional<Unit> Database::next_unit(std::int64_t project, WallTime now, Read read,
                                        const std::optional<Avoid>& avoid) {
  const auto first = [&](const char* condition, const char* order, Row parameters) {
    if (avoid) {
      parameters.insert(parameters.end(), {blob(avoid->client_id), avoid->times});
    }
    const std::vector<Unit> units = sql::select<Unit>(
        *pool_,
        fmt::format("WHERE project = ? AND {}{} ORDER BY {} LIMIT 1{}", condition,
                    avoid ? " AND (failures = 0 OR (SELECT count(*) FROM failures WHERE unit = units.id AND "
                            "client_id = ? AND forgiven = 0) < ?)"
                          : "",
                    order, read == Read::kPlain ? "" : " FOR UPDATE SKIP LOCKED"),
        parameters);
    return units.empty() ? std::nullopt : std::optional(units.front());
  };
  std::optional<Unit> late = first("state = 'running' AND reissue_at <= ?", "reissue_at", {project, now});
  return late ? late : first("state = 'waiting'", "gen, id", {project});
}

std::vector<Unit> Database::done_units(std::int64_t project, int run, int clone) {
  return sql::select<Unit>(*pool_,
                           "WHERE project = ? AND run = ? AND clone = ? AND result_key <> '' ORDER BY gen",
                           {project, run, clone});
}

UnitCounts Database::count_units(std::int64_t project, WallTime now) {
  const Row row =
      pool_
          ->query(fmt::format("SELECT ({0} 'waiting'), ({0} 'running'), ({0} 'done'), ({0} 'failed'), "
                              "({0} 'running' AND reissue_at <= ?)",
                              "SELECT count(*) FROM units WHERE project = ? AND state ="),
                  {project, project, project, project, project, now})
          .at(0);
  const std::int64_t late = row[4].integer;
  return {row[0].integer + late, row[1].integer - late, row[2].integer, row[3].integer};
}

std::int64_t Database::count_done_since(std::int64_t project, WallTime time) {
  return pool_->integer("SELECT count(*) FROM units WHERE project = ? AND state = 'done' AND done_at >= ?",
                        {project, time});
}

int Database::revive_units(std::int64_t project) {
  const std::vector<Row> revived = pool_->query(
      "UPDATE units SET state = 'waiting', failures = 0 WHERE project = ? AND state = 'failed' RETURNING id",
      {project});
  pool_->execute(
      "UPDATE hosts SET streak = 0, rests_until = 0 "
      "WHERE client_id IN (SELECT client_id FROM failures WHERE project = ? AND forgiven = 0)",
      {project});
  pool_->execute("UPDATE failures SET forgiven = 1 WHERE project = ? AND forgiven = 0", {project});
  return static_cast<int>(revived.size());
}

bool Database::add_attempt(const Attempt& attempt) {
  const sql::Columns columns = columns_of(attempt);
  return !pool_->query(columns.insert_statement() + "ON CONFLICT DO NOTHING RETURNING unit", columns.values)
              .empty();
}

void Database::update_attempt(const Attempt& attempt) {
  sql::update(*pool_, columns_of(attempt));
}

void Database::remove_attempt(const std::string& id) {
  pool_->execute("DELETE FROM attempts WHERE id = ?", {id});
}

std::optional<Attempt> Database::attempt(const std::string& id, Read read) {
  return sql::find<Attempt>(*pool_, "WHERE id = ?", {id}, read);
}

void Database::set_offer(const std::string& attempt, const Offer& offer) {
  pool_->execute(
      "UPDATE attempts SET upload_status = ?, upload_sha256 = ?, upload_size = ?, upload_round = ?, assigned "
      "= ?, "
      "timeout_s = ?, credit = ? WHERE id = ? AND upload_round <= ?",
      {std::string(protocol::kResultStatusNames.of(offer.status)), blob(offer.sha256), offer.size,
       offer.round, offer.assigned, offer.timeout.count(), offer.credit, attempt, offer.round});
}

void Database::add_certificates(const Certificates& certificates) {
  sql::insert(*pool_, columns_of(certificates), "ON CONFLICT DO NOTHING");
}

Certificates Database::certificates(const std::string& id) {
  return sql::get<Certificates>(*pool_, "WHERE id = ?", {id});
}

void Database::add_upload_part(const UploadPart& part) {
  sql::insert(*pool_, columns_of(part), "ON CONFLICT DO NOTHING");
}

void Database::remove_upload_part(const UploadPart& part) {
  pool_->execute("DELETE FROM upload_parts WHERE attempt = ? AND round = ? AND first_byte = ? AND size = ?",
                 columns_of(part).values);
}

std::vector<UploadPart> Database::upload_parts(const std::string& attempt) {
  return sql::select<UploadPart>(*pool_, "WHERE attempt = ? ORDER BY first_byte", {attempt});
}

std::vector<UploadPart> Database::stale_upload_parts(WallTime now) {
  return sql::select<UploadPart>(
      *pool_, "WHERE (SELECT count(*) FROM attempts WHERE id = attempt AND closed = 0 AND expires >= ?) = 0",
      {now});
}

void Database::add_receipt(protocol::ResultStatus status, const protocol::Receipt& receipt) {
  sql::insert(*pool_, columns_of(sql::ReceiptRow{status, receipt}), "ON CONFLICT DO NOTHING");
}

std::optional<protocol::Receipt> Database::receipt(const std::string& attempt,
                                                   const protocol::Results& results) {
  const auto row = sql::find<sql::ReceiptRow>(
      *pool_, "WHERE attempt = ? AND status = ? AND sha256 = ?",
      {attempt, std::string(protocol::kResultStatusNames.of(results.status)), blob(results.sha256)});
  return row ? std::optional(row->receipt) : std::nullopt;
}

void Database::add_failure(const Failure& failure) {
  sql::insert(*pool_, columns_of(failure));
}

std::vector<Failure> Database::failures(std::int64_t project, int limit) {
  return sql::select<Failure>(*pool_, "WHERE project = ? ORDER BY time DESC LIMIT ?", {project, limit});
}

std::vector<Failure> Database::failures_of_unit(std::int64_t unit) {
  return sql::select<Failure>(*pool_, "WHERE unit = ? ORDER BY time DESC", {unit});
}

std::vector<std::string> Database::accusers(std::int64_t unit) {
  std::vector<std::string> hosts;
  for (Row& row :
       pool_->query("SELECT DISTINCT client_id FROM failures WHERE unit = ? AND forgiven = 0", {unit})) {
    hosts.push_back(std::move(row[0].bytes));
  }
  return hosts;
}

std::optional<Host> Database::host(const std::string& client_id, Read read) {
  return sql::find<Host>(*pool_, "WHERE client_id = ?", {blob(client_id)}, read);
}

void Database::save_host(const Host& host) {
  sql::insert(*pool_, columns_of(host),
              "ON CONFLICT (client_id) DO UPDATE SET donor = excluded.donor, streak = excluded.streak, "
              "rests_until = excluded.rests_until");
}

std::vector<Host> Database::failing_hosts(int least_streak, int limit) {
  return sql::select<Host>(*pool_, "WHERE streak >= ? ORDER BY streak DESC LIMIT ?", {least_streak, limit});
}

std::int64_t Database::count_held(const std::string& client_id, WallTime now) {
  return pool_->integer("SELECT count(*) FROM attempts WHERE client_id = ? AND closed = 0 AND expires > ?",
                        {blob(client_id), now});
}

void Database::add_contribution(const Contribution& contribution) {
  sql::insert(
      *pool_, columns_of(contribution),
      "ON CONFLICT (client_id, device, project, donor, team) DO UPDATE SET "
      "units = contributions.units + excluded.units, credit = contributions.credit + excluded.credit, "
      "speed = excluded.speed, time = excluded.time");
}

std::vector<Contribution> Database::contributions(const std::string& client_id, const std::string& device) {
  return sql::select<Contribution>(*pool_, "WHERE client_id = ? AND device = ?", {blob(client_id), device});
}

std::int64_t Database::count_hosts_since(WallTime time) {
  return pool_->integer("SELECT count(DISTINCT client_id) FROM contributions WHERE time >= ?", {time});
}

std::vector<Standing> Database::top_users(int limit) {
  return standings(*pool_, "donor", limit);
}

std::vector<Standing> Database::top_teams(int limit) {
  return standings(*pool_, "CAST(team AS TEXT)", limit);
}

}  // namespace pleat::server
