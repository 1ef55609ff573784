// The queue of units.
#include "tables.h"

namespace pleat::server {
namespace {

/// An expression for the id of the first unit in the first of several queues that has one; 0 if none has.
class Choice {
 public:
  Choice(std::int64_t project, Read read, std::optional<Avoid> avoid)
      : project_(project), read_(read), avoid_(std::move(avoid)) {}

  Choice& waiting() { return add("state = 'waiting'", "priority DESC, gen, id", {}); }
  Choice& late(WallTime now) { return add("state = 'running' AND reissue_at <= ?", "reissue_at", {now}); }
  Choice& late_elsewhere(WallTime now, const std::string& client_id) {
    return add(
        "state = 'running' AND reissue_at <= ? AND "
        "(SELECT count(*) FROM attempts WHERE client_id = ? AND closed = 0 AND unit = units.id) = 0",
        "reissue_at", {now, sql::blob(client_id)});
  }

  std::string id() const { return fmt::format("coalesce({}0)", queues_); }

  sql::Row parameters;

 private:
  Choice& add(const char* condition, const char* order, const sql::Row& own) {
    constexpr const char* kNotFailed =
        " AND (failures = 0 OR "
        "(SELECT count(*) FROM failures WHERE unit = units.id AND client_id = ? AND forgiven = 0) < ?)";
    queues_ += fmt::format(
        "(SELECT id FROM units WHERE project = ? AND stopped = 0 AND {}{} ORDER BY {} LIMIT 1{}), ",
        condition, avoid_ ? kNotFailed : "", order, read_ == Read::kPlain ? "" : " FOR UPDATE SKIP LOCKED");
    parameters.emplace_back(project_);
    parameters.insert(parameters.end(), own.begin(), own.end());
    if (avoid_) {
      parameters.insert(parameters.end(), {sql::blob(avoid_->client_id), avoid_->times});
    }
    return *this;
  }

  std::int64_t project_;
  Read read_;
  std::optional<Avoid> avoid_;
  std::string queues_;
};

}  // namespace

void UnitTables::add(const Unit& unit) {
  pool_->execute(
      "INSERT INTO units (project, run, clone, gen, start_key, priority, stopped) VALUES (?, ?, ?, ?, ?, ?, "
      "?)",
      {unit.project, unit.run, unit.clone, unit.gen, unit.start_key, unit.priority, unit.stopped ? 1 : 0});
}

void UnitTables::update(const Unit& unit) {
  Unit stored = unit;
  if (unit.state != UnitState::kRunning) {
    stored.holder.clear();
    stored.reissue_at = {};
  }
  sql::update(*pool_, std::move(stored));
}

Unit UnitTables::get(std::int64_t id, Read read) {
  return sql::get<Unit>(*pool_, "WHERE id = ?", {id}, read);
}

std::optional<Unit> UnitTables::find(std::int64_t project, int run, int clone, int gen) {
  return sql::find<Unit>(*pool_, "WHERE project = ? AND run = ? AND clone = ? AND gen = ?",
                         {project, run, clone, gen});
}

Work UnitTables::work_in(std::int64_t project, WallTime now, const std::optional<Avoid>& avoid) {
  Choice allowed(project, Read::kPlain, avoid);
  Choice any(project, Read::kPlain, std::nullopt);
  sql::Row parameters = allowed.waiting().late(now).parameters;
  std::ranges::copy(any.waiting().late(now).parameters, std::back_inserter(parameters));
  const sql::Row found = pool_->query(fmt::format("SELECT {}, {}", allowed.id(), any.id()), parameters).at(0);
  if (found.at(0).integer != 0) {
    return Work::kSome;
  }
  return found.at(1).integer != 0 ? Work::kOnlyAvoided : Work::kNone;
}

std::optional<Unit> UnitTables::take(std::int64_t project, const Attempt& taker, WallTime until,
                                     const std::optional<Avoid>& avoid) {
  static const std::string columns = sql::columns_of(Unit()).list();
  Choice choice(project, Read::kForUpdate, avoid);
  choice.parameters = {taker.id, until};
  choice.late_elsewhere(taker.issued, taker.client_id).waiting().late(taker.issued);
  return sql::first_of(sql::records_in<Unit>(pool_->query(
      fmt::format("UPDATE units SET state = 'running', holder = ?, reissue_at = ? WHERE id = {} RETURNING {}",
                  choice.id(), columns),
      choice.parameters)));
}

void UnitTables::add_leg(const Leg& leg) {
  sql::insert(*pool_, leg, "ON CONFLICT DO NOTHING");
}

std::vector<Leg> UnitTables::legs_in(const std::string& folder) {
  // '0' follows '/'.
  return sql::select<Leg>(*pool_, "WHERE key > ? AND key < ?", {folder + "/", folder + "0"});
}

std::vector<Leg> UnitTables::legs_by(const std::string& client_id) {
  return sql::select<Leg>(*pool_, "WHERE client_id = ?", {sql::blob(client_id)});
}

std::vector<Unit> UnitTables::done_by(const std::string& client_id) {
  return sql::select<Unit>(*pool_, "WHERE client_id = ? AND result_key <> ''", {sql::blob(client_id)});
}

std::vector<Unit> UnitTables::from(const Unit& unit) {
  return sql::select<Unit>(*pool_,
                           "WHERE project = ? AND run = ? AND clone = ? AND gen >= ? ORDER BY gen FOR UPDATE",
                           {unit.project, unit.run, unit.clone, unit.gen});
}

std::optional<Unit> UnitTables::latest_done(std::int64_t project, WallTime time) {
  return sql::find<Unit>(
      *pool_, "WHERE project = ? AND state = 'done' AND done_at <= ? ORDER BY done_at DESC LIMIT 1",
      {project, time});
}

std::vector<Unit> UnitTables::done(std::int64_t project, int run, int clone) {
  return sql::select<Unit>(*pool_,
                           "WHERE project = ? AND run = ? AND clone = ? AND result_key <> '' ORDER BY gen",
                           {project, run, clone});
}

UnitCounts UnitTables::count(std::int64_t project, WallTime now) {
  const sql::Row row =
      pool_
          ->query(fmt::format("SELECT ({0} 'waiting'), ({0} 'running'), ({0} 'done'), ({0} 'failed'), "
                              "({0} 'running' AND stopped = 0 AND reissue_at <= ?), "
                              "({0} 'running' AND stopped = 1 AND reissue_at <= ?), "
                              "({0} 'waiting' AND stopped = 1)",
                              "SELECT count(*) FROM units WHERE project = ? AND state ="),
                  {project, project, project, project, project, now, project, now, project})
          .at(0);
  const std::int64_t late = row[4].integer;
  const std::int64_t late_and_stopped = row[5].integer;
  const std::int64_t stopped = row[6].integer;
  return {row[0].integer - stopped + late, row[1].integer - late - late_and_stopped, row[2].integer,
          row[3].integer, stopped + late_and_stopped};
}

std::int64_t UnitTables::count_done_between(std::int64_t project, WallTime from, WallTime to) {
  return pool_->integer(
      "SELECT count(*) FROM units WHERE project = ? AND state = 'done' AND done_at BETWEEN ? AND ?",
      {project, from, to});
}

int UnitTables::restart_timeouts(const Project& project, WallTime now) {
  // One that went out in good time keeps its timeout, even if the project's has been shortened since.
  const WallTime timeout = now + project.timeout;
  const std::vector<sql::Row> restarted = pool_->query(
      "UPDATE units SET reissue_at = ? WHERE project = ? AND state = 'running' AND reissue_at > ? AND "
      "(SELECT count(*) FROM attempts WHERE attempts.id = holder AND issued <= ?) = 0 RETURNING id",
      {timeout, project.id, timeout + kClockSlack, now + kClockSlack});
  return static_cast<int>(restarted.size());
}

int UnitTables::revive(std::int64_t project) {
  const std::vector<sql::Row> revived = pool_->query(
      "UPDATE units SET state = 'waiting' WHERE project = ? AND state = 'failed' RETURNING id", {project});
  HostTables(pool_).forgive(project);
  pool_->execute("UPDATE failures SET forgiven = 1 WHERE project = ? AND forgiven = 0", {project});
  return static_cast<int>(revived.size());
}

}  // namespace pleat::server
