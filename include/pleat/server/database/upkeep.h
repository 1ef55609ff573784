// The tables that keep a lab going for years: its machines, the room that uploads take, and what is stored.
#pragma once

#include <set>

#include "pleat/server/database/queries.h"

namespace pleat::server {

class MachineTable : public Tables {
 public:
  using Tables::Tables;

  std::optional<Machine> find(const std::string& client_id);
  /// Does nothing if a later session has been recorded.
  void save(const Machine& machine);
  void note_seen(const std::string& client_id, WallTime now);
  std::int64_t count_at(const std::string& address);
  /// Of those that have never had a unit.
  void forget_unseen_since(WallTime time);
};

/// The room that an unfinished upload may take.
struct Reservation {
  std::string attempt;
  std::string client_id;
  std::string address;
  std::uint64_t size = 0;
};

class ReservationTable : public Tables {
 public:
  using Tables::Tables;

  bool has(const std::string& attempt, std::uint64_t size);
  /// In place of any other of that attempt.
  void add(const Reservation& reservation);
  void remove(const std::string& attempt);
  std::uint64_t bytes_of_host(const std::string& client_id);
  std::uint64_t bytes_of_address(const std::string& address);
  /// Those of attempts that are closed or have expired.
  void remove_stale(WallTime now);
};

enum class Kept { kAll, kAllButState, kNothing };
inline constexpr EnumNames<Kept, 3> kKeptNames{{"all", "all-but-state", "nothing"}};

/// A run's inputs, a result or a failure's logs, once it has been measured.
struct StoredPayload {
  std::string key;
  std::int64_t project = 0;
  std::uint64_t bytes = 0;
  WallTime time;
  Kept kept = Kept::kAll;
  /// The store may still hold more than `kept` says.
  bool pending = false;
  /// For kNothing: the folder of the export that held it.
  std::string export_folder;
};

struct StorageUse {
  std::uint64_t bytes = 0;
  /// Of those, what came in the last day.
  std::uint64_t last_day_bytes = 0;
  /// That of the oldest payload, which is about when the project was added.
  std::optional<WallTime> since;
};

class StorageTables : public Tables {
 public:
  using Tables::Tables;

  /// The results and logs of that time or later that have no row, the oldest first.
  std::vector<StoredPayload> unmeasured_results(std::int64_t project, WallTime since, int limit);
  std::vector<std::string> unmeasured_inputs(std::int64_t project);
  WallTime latest_measured(std::int64_t project, WallTime now);
  /// Does nothing if it has a row.
  void add(const StoredPayload& payload);
  void update(const StoredPayload& payload);
  std::optional<StoredPayload> find(const std::string& key);
  /// Whether prune has taken the final state of that result. An empty key names none.
  bool lacks_state(const std::string& key);
  StorageUse use(std::int64_t project, WallTime now);

  /// Every key that any table names: under results/PROJECT/, or under inputs/ and cores/.
  std::set<std::string> result_keys(std::int64_t project);
  std::set<std::string> input_and_core_keys();

  /// Inside a transaction: deletes all its rows but the credit that it gave. Its number stays taken.
  void remove_project(std::int64_t project);
  bool was_removed(std::int64_t project);
};

}  // namespace pleat::server
