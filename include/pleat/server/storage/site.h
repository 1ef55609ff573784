// A server's folder, opened. Any number of processes may have it open at once.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "pleat/contracts/unitfile/inputs.h"
#include "pleat/contracts/unitfile/settings.h"
#include "pleat/server/database/database.h"
#include "pleat/server/dispatch/payload_cache.h"
#include "pleat/server/storage/keyring.h"
#include "pleat/server/storage/payload_store.h"

namespace pleat::server {

inline constexpr const char* kDatabaseFile = "server.db";
inline constexpr const char* kBackendsFile = "backends.conf";

struct RunPhysics;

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

/// What never changes about a run.
struct RunFacts {
  Run run;
  /// Where PayloadStore::fetch_and_keep() puts them.
  unitfile::Inputs inputs;
  unitfile::Settings settings;
  /// 0 if the integrator does not say.
  double step_ps = 0;

  /// The cost of a unit, in atoms times steps.
  double work() const { return static_cast<double>(run.atoms) * static_cast<double>(settings.steps); }
};

class Site {
 public:
  /// Refuses a folder that already holds a server's files. The root's and the core's keys go to `offline`, if
  /// that is given.
  static void create(const fs::path& folder, const Addresses& addresses, const Backends& backends,
                     const KeyTerms& terms, const fs::path& offline, WallTime now);
  explicit Site(const fs::path& path, const Backends& given = {});

  /// Throws if there is none.
  Project project(std::int64_t id);
  Addresses addresses() { return database.catalog()->site.addresses; }
  std::shared_ptr<const RunFacts> run_facts(std::int64_t project, int run);
  std::shared_ptr<const RunPhysics> physics(const RunFacts& facts);
  /// Makes sure that the four inputs are on this machine, and are the ones that were stored.
  void fetch_inputs(const Run& run) const;
  /// Makes sure that the database has the work server's certificates, and returns their id there.
  std::string register_signer(const ServerKeys& keys);
  /// Throws if another process has the folder open, and keeps others out from now on.
  void exclude_others();

  const fs::path folder;

 private:
  io::FileLock in_use_;
  std::mutex mutex_;
  std::map<std::pair<std::int64_t, int>, std::shared_ptr<const RunFacts>> runs_;
  std::string signer_;
  /// These grow with the atoms, so they are limited in bytes, and are read one at a time.
  std::map<std::string, std::shared_ptr<const RunPhysics>> physics_;
  std::size_t physics_bytes_ = 0;
  std::mutex reading_physics_;

 public:
  Backends backends;
  Database database;
  Keyring keyring;
  const PayloadStore store;
  /// Packed units by attempt, and with a bucket the latest final states by key.
  PayloadCache shelf;
};

/// Throws if the folder holds any of a server's own files.
void require_no_site(const fs::path& folder);

struct Endpoint {
  /// An IPv6 address has no brackets.
  std::string host;
  int port = 0;
};

/// "HOST:PORT" or "[IPV6]:PORT"; the host may be empty. The port may be left out if there is a default.
Endpoint parse_endpoint(std::string_view text, std::optional<int> default_port = std::nullopt);

struct Url {
  bool tls = false;
  Endpoint endpoint;

  /// Leaves out the scheme's own port.
  std::string text() const;
  bool is_loopback() const;
};

/// Takes http or https, a host and a port, and nothing more.
Url parse_url(std::string_view text);

}  // namespace pleat::server
