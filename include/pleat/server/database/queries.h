// What can be asked of the server's database, by groups of tables.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "pleat/server/database/records.h"

namespace pleat::server {

namespace sql {
class Pool;
}

/// What changes only by the researcher's commands.
struct Catalog {
  SiteRecord site;
  /// The latest published first.
  std::vector<CoreRecord> cores;
  /// By id.
  std::vector<Project> projects;

  /// Null if there is none.
  const Project* find(std::int64_t project) const;
};

/// kForUpdate, inside a transaction, keeps other writers off the row until its end. Rows are locked in this
/// order: attempt, unit, project, host.
enum class Read { kPlain, kForUpdate };

/// Keeps a host from the units that it has failed `times` times.
struct Avoid {
  std::string client_id;
  int times = 1;
};

class Tables {
 public:
  explicit Tables(sql::Pool* pool) : pool_(pool) {}

 protected:
  sql::Pool* pool_;
};

/// Call what changes the catalog inside a transaction.
class CatalogTables : public Tables {
 public:
  using Tables::Tables;

  /// As it is now, for the price of one small query unless it has changed.
  std::shared_ptr<const Catalog> current();
  void set_addresses(const Addresses& addresses);
  void set_store(const std::string& store);
  void add_core(const CoreRecord& core);
  /// A withdrawal also ends every host's streak.
  void set_core_state(const std::string& key, CoreState state);
  /// Also adds the first generation of every clone.
  void add_project(const Project& project, const std::vector<Run>& runs);
  std::optional<Project> project(std::int64_t id, Read read = Read::kPlain);
  /// Throws if there is none.
  Project required_project(std::int64_t id);
  /// Also adds the units that more clones or generations call for. Retiring ends the streaks of the hosts
  /// that failed its units.
  void update_project(const Project& before, const Project& after);
  /// Inside a transaction. If it has not, nobody extends the project until the transaction's end.
  bool has_gen(std::int64_t project, int gen);
  Run run(std::int64_t project, int run);

 private:
  void note_change();
  void add_clones(std::int64_t project, int first, int end);

  std::mutex mutex_;
  std::shared_ptr<const Catalog> latest_;
};

class UnitTables : public Tables {
 public:
  using Tables::Tables;

  void add(const Unit& unit);
  void update(const Unit& unit);
  Unit get(std::int64_t id, Read read = Read::kPlain);
  std::optional<Unit> find(std::int64_t project, int run, int clone, int gen);
  bool has_work(std::int64_t project, WallTime now, const std::optional<Avoid>& avoid = {});
  /// Makes a unit the taker's until that time: one past its timeout, else the waiting one of the lowest
  /// generation. One that the same host is still folding comes last, and those that another transaction has
  /// are passed over.
  std::optional<Unit> take(std::int64_t project, const Attempt& taker, WallTime until,
                           const std::optional<Avoid>& avoid = {});
  void add_leg(const Leg& leg);
  /// Those whose keys lie in that folder, which is one clone's.
  std::vector<Leg> legs_in(const std::string& folder);
  /// Of those that were done by that time.
  std::optional<Unit> latest_done(std::int64_t project, WallTime time);
  /// In order of generation.
  std::vector<Unit> done(std::int64_t project, int run, int clone);
  /// A unit past its timeout counts as waiting.
  UnitCounts count(std::int64_t project, WallTime now);
  std::int64_t count_done_between(std::int64_t project, WallTime from, WallTime to);
  /// For the units that went out, or were set aside, at a time that is still to come. Returns how many.
  int restart_timeouts(const Project& project, WallTime now);
  /// Inside a transaction: puts the failed units back, and returns how many. The project's failures so far no
  /// longer count against units or hosts.
  int revive(std::int64_t project);
};

class AttemptTables : public Tables {
 public:
  using Tables::Tables;

  /// False if its id is taken.
  bool add(const Attempt& attempt);
  /// Records the download that was packed, with the attempt and its unit locked. False, with no change, if
  /// one is recorded, or if the attempt has lost its unit or its checkpoint.
  bool seal(const Attempt& attempt);
  std::vector<Attempt> unsealed(WallTime issued_before);
  std::int64_t count_open(const std::string& client_id, WallTime now);
  void set_expiry(const std::string& id, WallTime expires);
  /// For the open attempts that were issued at a time that is still to come.
  void restart_deadlines(WallTime now);
  void close(const std::string& id);
  void remove(const std::string& id);
  std::optional<Attempt> find(const std::string& id, Read read = Read::kPlain);
  std::optional<Holding> holding(const std::string& attempt, Read read = Read::kPlain);
  /// Does nothing if the attempt has reached a later round.
  void set_offer(const std::string& attempt, const Offer& offer);
  void add_certificates(const Certificates& certificates);
  Certificates certificates(const std::string& id);

  void add_receipt(protocol::ResultStatus status, const protocol::Receipt& receipt);
  std::optional<protocol::Receipt> receipt(const std::string& attempt, const protocol::Results& results);
};

class UploadPartTable : public Tables {
 public:
  using Tables::Tables;

  void add(const UploadPart& part);
  void remove(const UploadPart& part);
  /// Of every round, in order of their first bytes.
  std::vector<UploadPart> of(const std::string& attempt);
  /// Those of attempts that are closed or have expired.
  std::vector<UploadPart> stale(WallTime now);
};

/// What hosts have failed.
class HostTables : public Tables {
 public:
  using Tables::Tables;

  void add_failure(const Failure& failure);
  /// The latest first.
  std::vector<Failure> failures(std::int64_t project, int limit);
  std::vector<Failure> failures_of_unit(std::int64_t unit);
  /// The different hosts whose failures count against the unit.
  std::vector<std::string> accusers(std::int64_t unit);

  /// Nothing for one that has never failed.
  std::optional<Host> find(const std::string& client_id, Read read = Read::kPlain);
  void save(const Host& host);
  /// The longest streak first.
  std::vector<Host> failing(int least_streak, int limit);
  std::vector<Host> resting_past(WallTime time);
  void shorten_rest(const std::string& client_id, WallTime until);
  void end_streak(const std::string& client_id);
  /// These end the streaks of the hosts that failed a project, or of all.
  void forgive(std::int64_t project);
  void forgive_all();
};

/// What hosts have finished.
class CreditTable : public Tables {
 public:
  using Tables::Tables;

  /// Adds the units and the credit to any that it has.
  void add(const Contribution& contribution);
  std::vector<Contribution> of(const std::string& client_id, const std::string& device);
  std::int64_t count_hosts_since(WallTime time);
  std::vector<Standing> top_users(int limit);
  std::vector<Standing> top_teams(int limit);
};

}  // namespace pleat::server
