// The server's state, in SQLite or PostgreSQL. Safe from any thread, and beside other processes.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pleat/contracts/protocol/messages.h"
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

enum class Transaction {
  kDurable,
  /// A power cut may undo it, unless a durable one has followed.
  kQuick,
  /// Reads one moment's state, and holds up no writer.
  kSnapshot,
};

/// kForUpdate, inside a transaction, keeps other writers off the row until its end. Rows are locked in this
/// order: attempt, unit, project, host.
enum class Read { kPlain, kForUpdate };

/// A running server removes a checkpoint once it has a better one, and no other payload.
enum class Payload { kLasting, kCheckpoint };

/// Keeps a host from the units that it has failed `times` times.
struct Avoid {
  std::string client_id;
  int times = 1;
};

/// All that decides whether a request may have a unit.
struct Caller {
  std::shared_ptr<const Catalog> catalog;
  /// The request has claimed one already.
  bool has_attempt = false;
  /// How many of the host's attempts are open.
  std::int64_t held = 0;
  std::optional<Host> host;
};

bool is_postgres_url(std::string_view location);

/// A `location` is a PostgreSQL URL or the path of an SQLite file. A change is durable when its call, or the
/// transaction around it, returns.
class Database {
 public:
  /// Refuses a database that is in use.
  static void create(const std::string& location, SiteRecord site);
  /// Whether it holds a project.
  static bool exists(const std::string& location);
  static void require_none(const std::string& location);
  /// Migrates an older format.
  explicit Database(const std::string& location);
  ~Database();

  /// If `work` throws, nothing that it did remains. Not to be nested.
  void transaction(const std::function<void()>& work, Transaction kind = Transaction::kDurable);

  /// Makes a new database that holds a snapshot of this one, with `store` as its store. `with_keys` is given
  /// every payload's key, and returns false for a checkpoint that the copy must do without. The copy exists
  /// only if this returns.
  void copy_to(const std::string& location, const std::string& store,
               const std::function<bool(const std::string& key, Payload)>& with_keys);

  // The catalog. Call what changes it inside a transaction.

  /// As it is now, for the price of one small query unless it has changed.
  std::shared_ptr<const Catalog> catalog();
  void set_addresses(const Addresses& addresses);
  void set_store(const std::string& store);
  void add_core(const CoreRecord& core);
  /// A withdrawal also ends every host's streak.
  void set_core_state(const std::string& key, CoreState state);
  /// Also adds the first generation of every clone.
  void add_project(const Project& project, const std::vector<Run>& runs);
  std::optional<Project> project(std::int64_t id, Read read = Read::kPlain);
  /// Also adds the units that more clones or generations call for. Retiring ends the streaks of the hosts
  /// that failed its units.
  void update_project(const Project& before, const Project& after);
  /// Inside a transaction. If it has not, nobody extends the project until the transaction's end.
  bool has_gen(std::int64_t project, int gen);
  Run run(std::int64_t project, int run);

  // Units.

  void add_unit(const Unit& unit);
  void update_unit(const Unit& unit);
  Unit unit(std::int64_t id, Read read = Read::kPlain);
  std::optional<Unit> find_unit(std::int64_t project, int run, int clone, int gen);
  bool has_unit(std::int64_t project, WallTime now, const std::optional<Avoid>& avoid = {});
  /// Makes a unit the taker's until that time: one past its timeout, else the waiting one of the lowest
  /// generation. One that the same host is still folding comes last, and those that another transaction has
  /// are passed over.
  std::optional<Unit> take_unit(std::int64_t project, const Attempt& taker, WallTime until,
                                const std::optional<Avoid>& avoid = {});
  void add_leg(const Leg& leg);
  /// Those whose keys lie in that folder, which is one clone's.
  std::vector<Leg> legs_in(const std::string& folder);
  /// Of those that were done by that time.
  std::optional<Unit> latest_done(std::int64_t project, WallTime time);
  /// In order of generation.
  std::vector<Unit> done_units(std::int64_t project, int run, int clone);
  /// A unit past its timeout counts as waiting.
  UnitCounts count_units(std::int64_t project, WallTime now);
  std::int64_t count_done_between(std::int64_t project, WallTime from, WallTime to);
  /// For the units that went out, or were set aside, at a time that is still to come. Returns how many.
  int restart_timeouts(const Project& project, WallTime now);
  /// Inside a transaction: puts the failed units back, and returns how many. The project's failures so far no
  /// longer count against units or hosts.
  int revive_units(std::int64_t project);

  // Attempts.

  /// False if its id is taken.
  bool add_attempt(const Attempt& attempt);
  /// Records the download that was packed, with the attempt and its unit locked. False, with no change, if
  /// one is recorded, or if the attempt has lost its unit or its checkpoint.
  bool seal_attempt(const Attempt& attempt);
  std::vector<Attempt> unsealed_attempts(WallTime issued_before);
  void set_expiry(const std::string& id, WallTime expires);
  /// For the open attempts that were issued at a time that is still to come.
  void restart_deadlines(WallTime now);
  void close_attempt(const std::string& id);
  void remove_attempt(const std::string& id);
  std::optional<Attempt> attempt(const std::string& id, Read read = Read::kPlain);
  std::optional<Holding> holding(const std::string& attempt, Read read = Read::kPlain);
  /// Does nothing if the attempt has reached a later round.
  void set_offer(const std::string& attempt, const Offer& offer);
  void add_certificates(const Certificates& certificates);
  Certificates certificates(const std::string& id);

  void add_upload_part(const UploadPart& part);
  void remove_upload_part(const UploadPart& part);
  /// Of every round, in order of their first bytes.
  std::vector<UploadPart> upload_parts(const std::string& attempt);
  /// Those of attempts that are closed or have expired.
  std::vector<UploadPart> stale_upload_parts(WallTime now);

  void add_receipt(protocol::ResultStatus status, const protocol::Receipt& receipt);
  std::optional<protocol::Receipt> receipt(const std::string& attempt, const protocol::Results& results);

  // Hosts and donors.

  void add_failure(const Failure& failure);
  /// The latest first.
  std::vector<Failure> failures(std::int64_t project, int limit);
  std::vector<Failure> failures_of_unit(std::int64_t unit);
  /// The different hosts whose failures count against the unit.
  std::vector<std::string> accusers(std::int64_t unit);

  /// Nothing for one that has never failed.
  std::optional<Host> host(const std::string& client_id, Read read = Read::kPlain);
  void save_host(const Host& host);
  /// The longest streak first.
  std::vector<Host> failing_hosts(int least_streak, int limit);
  std::vector<Host> hosts_resting_past(WallTime time);
  void shorten_rest(const std::string& client_id, WallTime until);
  void end_streak(const std::string& client_id);
  Caller caller(const std::string& client_id, const std::string& attempt, WallTime now);

  /// Adds the units and the credit to any that it has.
  void add_contribution(const Contribution& contribution);
  std::vector<Contribution> contributions(const std::string& client_id, const std::string& device);
  std::int64_t count_hosts_since(WallTime time);
  std::vector<Standing> top_users(int limit);
  std::vector<Standing> top_teams(int limit);

 private:
  struct Cache;
  std::shared_ptr<const Catalog> catalog_at(std::int64_t revision);
  void note_change();
  void forgive_hosts(std::int64_t project);
  void forgive_all_hosts();
  void add_clones(std::int64_t project, int first, int end);

  std::unique_ptr<sql::Pool> pool_;
  std::unique_ptr<Cache> cache_;
};

}  // namespace pleat::server
