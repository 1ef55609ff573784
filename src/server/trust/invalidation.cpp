// A clone goes back to its first bad unit, which is queued again with a new seed, and loses the later ones. A
// run that began from any of them is withdrawn and not queued again, since it was picked for a frame that no
// longer exists. The results' files stay in the store.
#include "invalidation.h"

#include <map>
#include <set>

#include "pleat/base/log.h"
#include "pleat/base/text.h"

#include "dispatch/attempts.h"
#include "host_record.h"

namespace pleat::server {
namespace {

/// Inside a transaction that has locked the projects.
class Rollback {
 public:
  /// `culprit` loses the credit for its results. It may be empty.
  Rollback(Database& database, std::string culprit, WallTime now)
      : database_(database), culprit_(std::move(culprit)), now_(now) {}

  /// Does nothing if the unit has gone with an earlier one.
  void go_back_to(Unit first) {
    // A unit can be folded again only from a state that has been kept.
    while (database_.storage.lacks_state(first.start_key) &&
           database_.units.find(first.project, first.run, first.clone, first.gen)) {
      first = database_.units.find(first.project, first.run, first.clone, first.gen - 1).value();
    }
    const std::vector<Unit> units = database_.units.from(first);
    if (units.empty()) {
      return;
    }
    const Unit& bad = units.front();
    const Steering steering = database_.runs.clone(bad.project, bad.run, bad.clone).steering;
    database_.invalidations.void_unit(bad, now_);
    database_.units.update({.id = bad.id,
                            .project = bad.project,
                            .run = bad.run,
                            .clone = bad.clone,
                            .gen = bad.gen,
                            .failures = bad.failures + 1,
                            .start_key = bad.start_key,
                            .priority = steering.priority,
                            .stopped = steering.stopped});
    account_for(bad);
    remove(std::span(units).subspan(1));
    ++tally.clones;
    while (!orphans_.empty()) {
      const Run run = std::move(orphans_.back());
      orphans_.pop_back();
      withdraw(run);
    }
  }

  void finish() {
    for (const std::int64_t project : shrunk_) {
      database_.catalog.count_planned_units(project);
    }
  }

  Invalidated tally;
  /// To be discarded after the commit.
  std::vector<std::string> checkpoints;

 private:
  void remove(std::span<const Unit> units) {
    for (const Unit& unit : units) {
      database_.invalidations.remove_unit(unit, now_);
      account_for(unit);
    }
  }

  void account_for(const Unit& unit) {
    if (unit.state != UnitState::kDone) {
      checkpoints.push_back(unit.resume_key);
      return;
    }
    if (!culprit_.empty() && unit.made.client_id == culprit_) {
      database_.credits.subtract(unit);
      ++tally.results;
      tally.credit += unit.made.credit;
    } else {
      ++tally.later_results;
    }
    std::ranges::move(database_.runs.children_of(unit.result_key), std::back_inserter(orphans_));
  }

  void withdraw(const Run& run) {
    for (int clone = 0; clone < run.clones; ++clone) {
      remove(database_.units.from({.project = run.project, .run = run.run, .clone = clone}));
    }
    database_.runs.withdraw(run);
    shrunk_.insert(run.project);
    ++tally.runs;
  }

  Database& database_;
  std::string culprit_;
  WallTime now_;
  std::vector<Run> orphans_;
  std::set<std::int64_t> shrunk_;
};

/// Whether the unit's result goes on from that hand-back. Any attempt at an unfinished unit may.
bool is_built_on(UnitTables& units, const Unit& unit, const Leg& leg) {
  if (unit.state != UnitState::kDone) {
    return true;
  }
  std::map<std::string, std::string> previous;
  for (const Leg& other : units.legs_in(fs::path(leg.key).parent_path())) {
    previous[other.key] = other.previous_key;
  }
  for (auto node = previous.extract(unit.result_key); node; node = previous.extract(node.mapped())) {
    if (node.key() == leg.key) {
      return true;
    }
  }
  return false;
}

/// The first unit of each clone that the host had a part in. A run comes after the one that it began from, if
/// both are of one project.
std::vector<Unit> first_units_of(UnitTables& units, const std::string& client_id,
                                 const InvalidationScope& scope) {
  std::map<std::tuple<std::int64_t, int, int>, Unit> firsts;
  const auto note = [&](const Unit& unit, WallTime time) {
    if (time >= scope.since && scope.project.value_or(unit.project) == unit.project) {
      Unit& first = firsts.try_emplace({unit.project, unit.run, unit.clone}, unit).first->second;
      first = unit.gen < first.gen ? unit : first;
    }
  };
  for (const Unit& unit : units.done_by(client_id)) {
    note(unit, unit.made.time);
  }
  for (const Leg& leg : units.legs_by(client_id)) {
    if (const Unit unit = units.get(leg.unit); is_built_on(units, unit, leg)) {
      note(unit, leg.made.time);
    }
  }
  std::vector<Unit> all;
  all.reserve(firsts.size());
  for (auto& [clone, unit] : firsts) {
    all.push_back(std::move(unit));
  }
  return all;
}

/// Its next results are checked as a new host's are.
void distrust(HostTables& hosts, const std::string& client_id) {
  if (std::optional<Host> host = hosts.find(client_id, Read::kForUpdate)) {
    host->checks_passed = 0;
    hosts.save(*host);
  }
}

void discard_checkpoints(const PayloadStore& store, const Rollback& rollback) {
  for (const std::string& key : rollback.checkpoints) {
    store.discard(key);
  }
}

/// Undoes the transaction.
struct OnlyCounted : std::exception {};

}  // namespace

Invalidated invalidate_host(Database& database, const PayloadStore& store, const std::string& client_id,
                            const InvalidationScope& scope, WallTime now) {
  Rollback rollback(database, client_id, now);
  try {
    database.transaction([&] {
      database.catalog.lock_projects();
      for (const Unit& unit : first_units_of(database.units, client_id, scope)) {
        rollback.go_back_to(unit);
      }
      rollback.finish();
      database.checks.forget_doubts_of(client_id);
      distrust(database.hosts, client_id);
      if (scope.dry_run) {
        throw OnlyCounted();
      }
    });
  } catch (const OnlyCounted&) {
    return rollback.tally;
  }
  discard_checkpoints(store, rollback);
  return rollback.tally;
}

void invalidate_result(Database& database, const PayloadStore& store, const Refutation& refuted,
                       WallTime now) {
  const std::optional<Unit> unit =
      database.units.find(refuted.project, refuted.run, refuted.clone, refuted.gen);
  if (!unit || unit->result_key != refuted.result_key) {
    return;
  }
  if (database.storage.lacks_state(unit->start_key)) {
    // Going further back would cost sound results, which is for the researcher to decide.
    log::warning("The result of {} is suspect, but stays since the state before it has been pruned: {}",
                 describe(*unit), refuted.reason);
    return;
  }
  const Provenance& made = unit->made;
  Rollback rollback(database, refuted.is_confirmed ? made.client_id : "", now);
  database.transaction([&] {
    database.catalog.lock_projects();
    if (database.units.find(unit->project, unit->run, unit->clone, unit->gen).value_or(Unit()).result_key !=
        refuted.result_key) {
      return;
    }
    rollback.go_back_to(*unit);
    rollback.finish();
    add_strike(database.hosts, made.client_id, now);
    distrust(database.hosts, made.client_id);
    database.hosts.add_failure({unit->project, unit->run, unit->clone, unit->gen, now,
                                printable("invalidated: " + refuted.reason), unit->result_key, 0,
                                made.client_id, made.donor});
    log::warning("The result of {} from {} is invalidated: {}", describe(*unit),
                 describe_host(made.donor, made.client_id), refuted.reason);
  });
  discard_checkpoints(store, rollback);
}

}  // namespace pleat::server
