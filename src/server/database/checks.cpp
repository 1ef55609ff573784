// Spot checks, and results that have been taken back.
#include "tables.h"

namespace pleat::server {
namespace {

/// A check that so many hosts have had, with no outcome, will have none.
constexpr const char* kOpenCheck = "tries < 8";

std::string next_check() {
  return fmt::format(
      "SELECT unit FROM checks WHERE project = ? AND reissue_at <= ? AND {} AND (SELECT count(*) FROM "
      "attempts "
      "WHERE attempts.unit = checks.unit AND client_id = ?) = 0 ORDER BY reissue_at LIMIT 1",
      kOpenCheck);
}

}  // namespace

void CheckTable::add(const Check& check) {
  sql::insert(*pool_, check);
}

void CheckTable::update(const Check& check) {
  sql::update(*pool_, check);
}

void CheckTable::remove(std::int64_t unit) {
  pool_->execute("DELETE FROM checks WHERE unit = ?", {unit});
}

std::optional<Check> CheckTable::find(std::int64_t unit, Read read) {
  return sql::find<Check>(*pool_, "WHERE unit = ?", {unit}, read);
}

std::int64_t CheckTable::count_unanswered(const std::string& maker) {
  return pool_->integer(
      fmt::format("SELECT count(*) FROM checks WHERE maker = ? AND length(doubter) = 0 AND {}", kOpenCheck),
      {sql::blob(maker)});
}

std::int64_t CheckTable::count_disputed() {
  return pool_->integer("SELECT count(*) FROM checks WHERE length(doubter) > 0");
}

bool CheckTable::has_work(std::int64_t project, const std::string& client_id, WallTime now) {
  return !pool_->query(next_check(), {project, now, sql::blob(client_id)}).empty();
}

std::optional<Check> CheckTable::take(std::int64_t project, const Attempt& taker, WallTime until) {
  static const std::string statement = fmt::format(
      "UPDATE checks SET holder = ?, reissue_at = ?, tries = tries + 1 WHERE unit = ({} FOR UPDATE SKIP "
      "LOCKED) "
      "RETURNING {}",
      next_check(), sql::columns_of(Check()).list());
  return sql::first_of(sql::records_in<Check>(
      pool_->query(statement, {taker.id, until, project, taker.issued, sql::blob(taker.client_id)})));
}

void CheckTable::forget_doubts_of(const std::string& client_id) {
  pool_->execute("UPDATE checks SET doubter = ? WHERE doubter = ?", {sql::blob(""), sql::blob(client_id)});
}

void InvalidationTable::void_unit(const Unit& unit, WallTime now) {
  if (unit.state == UnitState::kDone) {
    sql::insert(
        *pool_,
        Invalidation{unit.result_key, unit.project, unit.run, unit.clone, unit.gen, now, unit.made.client_id},
        "ON CONFLICT DO NOTHING");
  }
  CheckTable(pool_).remove(unit.id);
  // The attempts stay, so that their requests cannot be replayed. SQLite may give the id to another unit.
  pool_->execute("UPDATE attempts SET unit = 0, closed = 1 WHERE unit = ?", {unit.id});
  pool_->execute("UPDATE failures SET unit = 0, forgiven = 1 WHERE unit = ?", {unit.id});
  pool_->execute("DELETE FROM legs WHERE unit = ?", {unit.id});
}

void InvalidationTable::remove_unit(const Unit& unit, WallTime now) {
  void_unit(unit, now);
  pool_->execute("DELETE FROM units WHERE id = ?", {unit.id});
}

std::vector<Invalidation> InvalidationTable::of(std::int64_t project, int run, int clone) {
  return sql::select<Invalidation>(*pool_, "WHERE project = ? AND run = ? AND clone = ?",
                                   {project, run, clone});
}

std::int64_t InvalidationTable::count(std::int64_t project) {
  return pool_->integer("SELECT count(*) FROM invalidations WHERE project = ?", {project});
}

}  // namespace pleat::server
