// What hosts have failed and contributed.
#include "tables.h"

namespace pleat::server {
namespace {

std::vector<Standing> standings(sql::Pool& pool, const char* name, int limit) {
  std::vector<Standing> all;
  for (sql::Row& row :
       pool.query(fmt::format("SELECT {}, CAST(sum(units) AS BIGINT), CAST(sum(credit) AS BIGINT) FROM "
                              "contributions GROUP BY 1 ORDER BY 3 DESC, 2 DESC, 1 LIMIT ?",
                              name),
                  {limit})) {
    all.push_back({std::move(row[0].bytes), row[1].integer, row[2].integer});
  }
  return all;
}

/// Locks the hosts in the order that a verdict does.
void end_streaks(sql::Pool& pool, const char* condition, const sql::Row& parameters) {
  pool.execute(fmt::format("UPDATE hosts SET streak = 0, dump_streak = 0, rests_until = 0 WHERE client_id IN "
                           "(SELECT client_id FROM hosts WHERE {} ORDER BY client_id FOR UPDATE)",
                           condition),
               parameters);
}

}  // namespace

void HostTables::add_failure(const Failure& failure) {
  sql::insert(*pool_, failure);
}

std::vector<Failure> HostTables::failures(std::int64_t project, int limit) {
  return sql::select<Failure>(*pool_, "WHERE project = ? ORDER BY time DESC LIMIT ?", {project, limit});
}

std::vector<Failure> HostTables::failures_of_unit(std::int64_t unit) {
  return sql::select<Failure>(*pool_, "WHERE unit = ? ORDER BY time DESC", {unit});
}

std::vector<std::string> HostTables::accusers(std::int64_t unit) {
  std::vector<std::string> hosts;
  for (sql::Row& row :
       pool_->query("SELECT DISTINCT client_id FROM failures WHERE unit = ? AND forgiven = 0", {unit})) {
    hosts.push_back(std::move(row[0].bytes));
  }
  return hosts;
}

std::optional<Host> HostTables::find(const std::string& client_id, Read read) {
  return sql::find<Host>(*pool_, "WHERE client_id = ?", {sql::blob(client_id)}, read);
}

void HostTables::add(const Host& host) {
  sql::insert(*pool_, host, "ON CONFLICT DO NOTHING");
}

void HostTables::save(const Host& host) {
  sql::update(*pool_, host);
}

std::vector<Host> HostTables::with_prefix(const std::string& bytes) {
  constexpr std::size_t kIdBytes = 32;
  return sql::select<Host>(*pool_, "WHERE client_id BETWEEN ? AND ? LIMIT 2",
                           {sql::blob(bytes), sql::blob(bytes + std::string(kIdBytes, '\xff'))});
}

std::vector<HostSummary> HostTables::summaries(WallTime now) {
  std::map<std::string, HostSummary> hosts;
  for (const Host& host : sql::select<Host>(*pool_, "")) {
    hosts[host.client_id].host = host;
  }
  for (const Machine& machine : sql::select<Machine>(*pool_, "")) {
    HostSummary& summary = hosts[machine.client_id];
    summary.host.client_id = machine.client_id;
    summary.host.user = machine.user;
    summary.machine = machine;
  }
  static const std::string open_attempts = fmt::format(
      "SELECT {}, {} FROM attempts, units WHERE closed = 0 AND expires > ? AND units.id = attempts.unit",
      sql::columns_of(Attempt()).list(), sql::columns_of(Unit()).list());
  for (Holding& holding : sql::records_in<Holding>(pool_->query(open_attempts, {now}))) {
    const auto found = hosts.find(holding.attempt.client_id);
    if (found != hosts.end() && (holding.unit.state != UnitState::kDone || holding.attempt.recipe.is_check)) {
      found->second.held.push_back(std::move(holding));
    }
  }
  const auto fill = [&](std::int64_t HostSummary::*member, const char* statement) {
    for (const sql::Row& row : pool_->query(statement)) {
      if (const auto found = hosts.find(row[0].bytes); found != hosts.end()) {
        found->second.*member = row[1].integer;
      }
    }
  };
  fill(&HostSummary::results, "SELECT client_id, CAST(sum(units) AS BIGINT) FROM contributions GROUP BY 1");
  fill(&HostSummary::credit, "SELECT client_id, CAST(sum(credit) AS BIGINT) FROM contributions GROUP BY 1");
  fill(&HostSummary::failures, "SELECT client_id, count(*) FROM failures GROUP BY 1");
  fill(&HostSummary::disputed, "SELECT maker, count(*) FROM checks WHERE length(doubter) > 0 GROUP BY 1");
  std::vector<HostSummary> all;
  all.reserve(hosts.size());
  for (auto& [id, summary] : hosts) {
    all.push_back(std::move(summary));
  }
  return all;
}

std::vector<Host> HostTables::failing(int least_strikes, int limit) {
  return sql::select<Host>(
      *pool_,
      "WHERE banned = 0 AND (streak >= ? OR dump_streak >= ?) ORDER BY streak + dump_streak DESC LIMIT ?",
      {least_strikes, least_strikes + Host::kFreeDumps, limit});
}

std::vector<Host> HostTables::resting_past(WallTime time) {
  return sql::select<Host>(*pool_, "WHERE rests_until > ?", {time});
}

void HostTables::shorten_rest(const std::string& client_id, WallTime until) {
  pool_->execute("UPDATE hosts SET rests_until = ? WHERE client_id = ? AND rests_until > ?",
                 {until, sql::blob(client_id), until});
}

void HostTables::end_streak(const std::string& client_id) {
  pool_->execute(
      "UPDATE hosts SET streak = 0, dump_streak = 0, rests_until = 0 WHERE client_id = ? AND streak + "
      "dump_streak > 0",
      {sql::blob(client_id)});
}

void HostTables::forgive(std::int64_t project) {
  end_streaks(*pool_, "client_id IN (SELECT client_id FROM failures WHERE project = ? AND forgiven = 0)",
              {project});
}

void HostTables::forgive_all() {
  end_streaks(*pool_, "streak + dump_streak > 0", {});
}

void CreditTable::add(const Contribution& contribution) {
  sql::insert(
      *pool_, contribution,
      "ON CONFLICT (client_id, device, project, donor, team) DO UPDATE SET "
      "units = contributions.units + excluded.units, credit = contributions.credit + excluded.credit, "
      "speed = excluded.speed, time = excluded.time");
}

void CreditTable::subtract(const Unit& unit) {
  const Provenance& made = unit.made;
  pool_->execute(
      "UPDATE contributions SET units = units - 1, credit = credit - ? WHERE client_id = ? AND device = ? "
      "AND "
      "project = ? AND donor = ? AND team = ?",
      {made.credit, sql::blob(made.client_id), made.slot, unit.project, made.donor, made.team});
  pool_->execute("DELETE FROM contributions WHERE client_id = ? AND units <= 0", {sql::blob(made.client_id)});
}

std::vector<Contribution> CreditTable::of(const std::string& client_id, const std::string& device) {
  return sql::select<Contribution>(*pool_, "WHERE client_id = ? AND device = ?",
                                   {sql::blob(client_id), device});
}

std::int64_t CreditTable::count_hosts_since(WallTime time) {
  return pool_->integer("SELECT count(DISTINCT client_id) FROM contributions WHERE time >= ?", {time});
}

std::vector<Standing> CreditTable::top_users(int limit) {
  return standings(*pool_, "donor", limit);
}

std::vector<Standing> CreditTable::top_teams(int limit) {
  return standings(*pool_, "CAST(team AS TEXT)", limit);
}

}  // namespace pleat::server
