// A server's folder, opened. Any number of processes may have it open at once. A command opens one, and hands
// each piece of work the parts that it needs.
#pragma once

#include <functional>
#include <string>

#include "pleat/server/database/database.h"
#include "pleat/server/storage/keyring.h"
#include "pleat/server/storage/payload_store.h"
#include "pleat/server/storage/run_cache.h"

namespace pleat::server {

inline constexpr const char* kDatabaseFile = "server.db";
inline constexpr const char* kBackendsFile = "backends.conf";

/// Takes one line for the user at a time.
using Report = std::function<void(const std::string&)>;

/// Where a server keeps its state. An empty member means its own folder.
struct Backends {
  /// Fills in what `given` leaves empty from the folder's backends.conf, if it has one.
  static Backends of(const fs::path& folder, Backends given = {});
  /// Writes backends.conf, or removes it if both are empty.
  void save(const fs::path& folder) const;
  /// What Database takes.
  std::string location(const fs::path& folder) const;

  /// postgresql://...
  std::string database;
  /// s3://...
  std::string store;
};

class Site {
 public:
  /// Refuses a folder that already holds a server's files. The root's and the core's keys go to `offline`, if
  /// that is given.
  static void create(const fs::path& folder, const Addresses& addresses, const Backends& backends,
                     const KeyTerms& terms, const fs::path& offline, WallTime now);
  explicit Site(const fs::path& path, const Backends& given = {});

  Addresses addresses() { return database.catalog.current()->site.addresses; }
  /// Throws if another process has the folder open, and keeps others out from now on.
  void exclude_others();

  const fs::path folder;

 private:
  io::FileLock in_use_;

 public:
  Backends backends;
  Database database;
  Keyring keyring;
  const PayloadStore store;
  RunCache runs{database.catalog, database.runs, store};
};

/// Throws if the folder holds any of a server's own files.
void require_no_site(const fs::path& folder);

}  // namespace pleat::server
