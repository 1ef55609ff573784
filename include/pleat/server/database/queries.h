// What can be asked of the server's database, by groups of tables.
#pragma once

#include <limits>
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
/// order: project, attempt, unit, check, host.
enum class Read { kPlain, kForUpdate };

/// Keeps a host from the units that it has failed `times` times.
struct Avoid {
  std::string client_id;
  int times = 1;
};

/// What a project has to give out.
enum class Work { kNone, kOnlyAvoided, kSome };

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
  void set_restored(WallTime time);
  void set_store(const std::string& store);
  void add_core(const CoreRecord& core);
  /// A withdrawal also ends every host's streak.
  void set_core_state(const std::string& key, CoreState state);
  /// It has no runs until RunTables::add().
  void add_project(const Project& project);
  std::optional<Project> project(std::int64_t id, Read read = Read::kPlain);
  /// Throws if there is none.
  Project required_project(std::int64_t id);
  /// Retiring ends the streaks of the hosts that failed its units.
  void update_project(const Project& before, const Project& after);
  /// Inside a transaction: until its end, nobody steers the project or invalidates its results.
  void hold_project(std::int64_t id);
  /// Inside a transaction: until its end, no project takes a result or is steered.
  void lock_projects();
  /// After a change to the project's clones.
  void count_planned_units(std::int64_t project);

 private:
  void note_change();

  std::mutex mutex_;
  std::shared_ptr<const Catalog> latest_;
};

/// Both ends count.
struct Range {
  int first = 0;
  int last = std::numeric_limits<int>::max();
};

/// What is left empty stays as it is. Clones and generations only ever grow.
struct SteeringChange {
  std::optional<int> clones;
  std::optional<int> gens;
  std::optional<int> priority;
  std::optional<bool> stopped;

  bool operator==(const SteeringChange&) const = default;
};

/// Runs and their clones. Change them inside a transaction that has locked their project.
class RunTables : public Tables {
 public:
  using Tables::Tables;

  /// With its clones. They have no units until queue().
  void add(const Run& run);
  /// Changes those clones, or else the whole run with any clones that it gets later. Call queue() afterwards.
  void steer(const Run& run, const std::optional<Range>& clones, const SteeringChange& change);
  /// Adds the units that new clones, and finished clones that have been extended, call for.
  void queue(std::int64_t project, const Range& runs);
  /// Removes its clones, whose units must be gone.
  void withdraw(const Run& run);

  /// Throws NotFound.
  Run get(std::int64_t project, int run);
  std::vector<Run> of(std::int64_t project);
  std::vector<Run> named(std::int64_t project, const std::string& name);
  /// Those that began from that result, and have not been withdrawn.
  std::vector<Run> children_of(const std::string& result_key);
  /// Throws NotFound.
  Clone clone(std::int64_t project, int run, int clone);
  std::vector<CloneProgress> progress(std::int64_t project, int run);

 private:
  void add_clones(const Run& run, int first);
};

class UnitTables : public Tables {
 public:
  using Tables::Tables;

  void add(const Unit& unit);
  void update(const Unit& unit);
  Unit get(std::int64_t id, Read read = Read::kPlain);
  std::optional<Unit> find(std::int64_t project, int run, int clone, int gen);
  /// One reading, since other servers change the queue between two.
  Work work_in(std::int64_t project, WallTime now, const std::optional<Avoid>& avoid);
  /// Makes a unit the taker's until that time: one past its timeout, else the waiting one of the highest
  /// priority and the lowest generation. One that the same host is still folding comes last, and those that
  /// another transaction has are passed over.
  std::optional<Unit> take(std::int64_t project, const Attempt& taker, WallTime until,
                           const std::optional<Avoid>& avoid = {});
  void add_leg(const Leg& leg);
  /// Those whose keys lie in that folder, which is one clone's.
  std::vector<Leg> legs_in(const std::string& folder);
  std::vector<Leg> legs_by(const std::string& client_id);
  std::vector<Unit> done_by(const std::string& client_id);
  /// It and the later generations of its clone, in order and locked.
  std::vector<Unit> from(const Unit& unit);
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

/// Results that have been taken back.
class InvalidationTable : public Tables {
 public:
  using Tables::Tables;

  /// Inside a transaction. Records its result, if it has one, and forgets its legs, its check and its
  /// failures. Whatever its attempts bring back is then unwanted. The unit's own row is the caller's to
  /// change.
  void void_unit(const Unit& unit, WallTime now);
  /// The same, and removes the unit.
  void remove_unit(const Unit& unit, WallTime now);
  std::vector<Invalidation> of(std::int64_t project, int run, int clone);
  std::int64_t count(std::int64_t project);
};

class CheckTable : public Tables {
 public:
  using Tables::Tables;

  void add(const Check& check);
  void update(const Check& check);
  void remove(std::int64_t unit);
  std::optional<Check> find(std::int64_t unit, Read read = Read::kPlain);
  /// Those of the host's results that no other has given an opinion of yet.
  std::int64_t count_unanswered(const std::string& maker);
  std::int64_t count_disputed();
  /// A host gets a check only of a unit that it has had no part in.
  bool has_work(std::int64_t project, const std::string& client_id, WallTime now);
  std::optional<Check> take(std::int64_t project, const Attempt& taker, WallTime until);
  void forget_doubts_of(const std::string& client_id);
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
  std::int64_t count_open_at(const std::string& address, WallTime now);
  std::vector<Attempt> open_of(const std::string& client_id);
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

/// Hosts, and what they have failed.
class HostTables : public Tables {
 public:
  using Tables::Tables;

  void add_failure(const Failure& failure);
  /// The latest first.
  std::vector<Failure> failures(std::int64_t project, int limit);
  std::vector<Failure> failures_of_unit(std::int64_t unit);
  /// The different hosts whose failures count against the unit.
  std::vector<std::string> accusers(std::int64_t unit);

  /// Nothing for one that has never had a unit.
  std::optional<Host> find(const std::string& client_id, Read read = Read::kPlain);
  /// Does nothing if it is known.
  void add(const Host& host);
  void save(const Host& host);
  /// Up to two of those whose ids begin with these bytes.
  std::vector<Host> with_prefix(const std::string& bytes);
  /// Also of the machines that have only asked.
  std::vector<HostSummary> summaries(WallTime now);
  /// The most strikes first.
  std::vector<Host> failing(int least_strikes, int limit);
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
  /// Undoes add() for a unit that is done.
  void subtract(const Unit& unit);
  std::vector<Contribution> of(const std::string& client_id, const std::string& device);
  std::int64_t count_hosts_since(WallTime time);
  std::vector<Standing> top_users(int limit);
  std::vector<Standing> top_teams(int limit);
};

class TokenTable : public Tables {
 public:
  using Tables::Tables;

  /// False if its name is taken.
  bool add(const Token& token);
  /// False if there is none of that name.
  bool remove(const std::string& name);
  std::vector<Token> all();
};

/// When each piece that was uploaded through the API was last wanted, by its hash in hexadecimal.
class PieceTable : public Tables {
 public:
  using Tables::Tables;

  void add(const std::string& hash, WallTime now);
  /// False if there is no such piece.
  bool touch(const std::string& hash, WallTime now);
  /// Returns their hashes.
  std::vector<std::string> remove_older(WallTime time);
};

}  // namespace pleat::server
