// Runs and their clones.
#include "pleat/base/text.h"

#include "tables.h"

namespace pleat::server {
namespace {

/// A subquery by the whole key, so that PostgreSQL's plan does not depend on its statistics.
constexpr const char* kLatestUnit =
    "(SELECT id FROM units AS later WHERE later.project = clones.project AND later.run = clones.run AND "
    "later.clone = clones.clone ORDER BY later.gen DESC LIMIT 1)";

}  // namespace

void RunTables::add_clones(const Run& run, int first) {
  const Steering& steering = run.steering;
  pool_->execute(
      "WITH RECURSIVE numbers (clone) AS (SELECT ? UNION ALL SELECT clone + 1 FROM numbers WHERE clone + 1 < "
      "?) "
      "INSERT INTO clones SELECT ?, ?, clone, ?, ?, ? FROM numbers",
      {first, run.clones, run.project, run.run, steering.gens, steering.priority, steering.stopped ? 1 : 0});
}

void RunTables::add(const Run& run) {
  sql::insert(*pool_, run);
  add_clones(run, 0);
}

void RunTables::steer(const Run& run, const std::optional<Range>& clones, const SteeringChange& change) {
  const auto [first, last] = clones.value_or(Range());
  const auto set = [&](const char* table, const char* column, int value, const std::string& condition) {
    pool_->execute(
        fmt::format("UPDATE {} SET {} = ? WHERE project = ? AND run = ? AND clone BETWEEN ? AND ? AND {} ?",
                    table, column, condition),
        {value, run.project, run.run, first, last, value});
  };
  const auto set_with_units = [&](const char* column, int value) {
    set("clones", column, value, fmt::format("{} <>", column));
    set("units", column, value, fmt::format("state <> 'done' AND {} <>", column));
  };
  if (change.gens) {
    set("clones", "gens", *change.gens, "gens <");
  }
  if (change.priority) {
    set_with_units("priority", *change.priority);
  }
  if (change.stopped) {
    set_with_units("stopped", *change.stopped ? 1 : 0);
  }
  if (clones) {
    return;
  }
  Run after = run;
  after.clones = std::max(run.clones, change.clones.value_or(0));
  after.steering = {std::max(run.steering.gens, change.gens.value_or(0)),
                    change.priority.value_or(run.steering.priority),
                    change.stopped.value_or(run.steering.stopped)};
  pool_->execute(
      "UPDATE runs SET clones = ?, gens = ?, priority = ?, stopped = ? WHERE project = ? AND run = ?",
      {after.clones, after.steering.gens, after.steering.priority, after.steering.stopped ? 1 : 0,
       run.project, run.run});
  if (after.clones > run.clones) {
    add_clones(after, run.clones);
  }
}

void RunTables::queue(std::int64_t project, const Range& runs) {
  // The order gives every run its turn.
  constexpr const char* kChosen = "clones.project = ? AND clones.run BETWEEN ? AND ? ORDER BY 3, 2";
  pool_->execute(
      fmt::format("INSERT INTO units (project, run, clone, gen, priority, stopped) "
                  "SELECT project, run, clone, 0, priority, stopped FROM clones WHERE {} IS NULL AND {}",
                  kLatestUnit, kChosen),
      {project, runs.first, runs.last});
  pool_->execute(
      fmt::format("INSERT INTO units (project, run, clone, gen, start_key, priority, stopped) "
                  "SELECT clones.project, clones.run, clones.clone, gen + 1, result_key, clones.priority, "
                  "clones.stopped FROM clones, units WHERE units.id = {} AND result_key <> '' AND "
                  "gen + 1 < gens AND {}",
                  kLatestUnit, kChosen),
      {project, runs.first, runs.last});
}

void RunTables::withdraw(const Run& run) {
  pool_->execute("DELETE FROM clones WHERE project = ? AND run = ?", {run.project, run.run});
  pool_->execute("UPDATE runs SET withdrawn = 1 WHERE project = ? AND run = ?", {run.project, run.run});
}

Run RunTables::get(std::int64_t project, int run) {
  if (std::optional<Run> found = sql::find<Run>(*pool_, "WHERE project = ? AND run = ?", {project, run})) {
    return *std::move(found);
  }
  throw NotFound("project {} has no run {}", project, run);
}

std::vector<Run> RunTables::of(std::int64_t project) {
  return sql::select<Run>(*pool_, "WHERE project = ? ORDER BY run", {project});
}

std::vector<Run> RunTables::named(std::int64_t project, const std::string& name) {
  return sql::select<Run>(*pool_, "WHERE project = ? AND name = ?", {project, printable(name)});
}

std::vector<Run> RunTables::children_of(const std::string& result_key) {
  return sql::select<Run>(*pool_, "WHERE parent_key = ? AND withdrawn = 0", {result_key});
}

Clone RunTables::clone(std::int64_t project, int run, int clone) {
  if (const std::optional<Clone> found =
          sql::find<Clone>(*pool_, "WHERE project = ? AND run = ? AND clone = ?", {project, run, clone})) {
    return *found;
  }
  throw NotFound("run {} of project {} has no clone {}", run, project, clone);
}

std::vector<CloneProgress> RunTables::progress(std::int64_t project, int run) {
  static const std::string statement = fmt::format(
      "SELECT {}, {} FROM clones, units WHERE clones.project = ? AND clones.run = ? AND units.id = {} "
      "ORDER BY clones.clone",
      sql::columns_of(Clone()).list(), sql::columns_of(Unit()).list(), kLatestUnit);
  return sql::records_in<CloneProgress>(pool_->query(statement, {project, run}));
}

}  // namespace pleat::server
