// The server's state, in SQLite or PostgreSQL. Safe from any thread, and beside other processes.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "pleat/server/database/queries.h"
#include "pleat/server/database/upkeep.h"

namespace pleat::server {

enum class Transaction {
  kDurable,
  /// Reads one moment's state, and holds up no writer.
  kSnapshot,
};

/// A running server removes a checkpoint once it has a better one, and no other payload.
enum class Payload { kLasting, kCheckpoint };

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

 private:
  std::unique_ptr<sql::Pool> pool_;

 public:
  CatalogTables catalog{pool_.get()};
  RunTables runs{pool_.get()};
  UnitTables units{pool_.get()};
  CheckTable checks{pool_.get()};
  InvalidationTable invalidations{pool_.get()};
  AttemptTables attempts{pool_.get()};
  UploadPartTable upload_parts{pool_.get()};
  HostTables hosts{pool_.get()};
  CreditTable credits{pool_.get()};
  TokenTable tokens{pool_.get()};
  PieceTable pieces{pool_.get()};
  MachineTable machines{pool_.get()};
  ReservationTable reservations{pool_.get()};
  StorageTables storage{pool_.get()};
};

}  // namespace pleat::server
