#include "pleat/server/storage/site.h"

#include <algorithm>
#include <cctype>


#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/inputs.h"

#include "bucket.h"
#include "folder_setup.h"
#include "formats/pdb.h"
#include "results/run_physics.h"

namespace pleat::server {
namespace {

constexpr std::size_t kRunsRemembered = 10'000;
constexpr std::size_t kPhysicsBytesRemembered = 64 << 20;

fs::path existing_site(const fs::path& folder, const Backends& given) {
  require_founded(folder);
  if (!fs::exists(folder / kDatabaseFile) && Backends::of(folder, given).database.empty()) {
    throw Error("{0} is not a server's folder: it has no {1}. Make one with: pleat-server init {0} --url URL",
                folder.string(), kDatabaseFile);
  }
  if (!fs::exists(folder / "root.pem")) {
    throw Error("{} has no root.pem. Copy that file and keys/servers.pem from the project's first server",
                folder.string());
  }
  return fs::absolute(folder).lexically_normal();
}

/// Equal for two URLs of one bucket and prefix, whatever their endpoints.
std::string store_name(const std::string& url) {
  if (url.empty()) {
    return "the server's folder";
  }
  const BucketAddress address = BucketAddress::parse(url);
  return fmt::format("s3://{}/{}", address.bucket, address.prefix);
}

/// A server with another project's keys, or with the wrong store, would do harm before anyone noticed.
const std::string& agree_on_store(Backends& backends, const SiteRecord& record, const Keyring& keyring) {
  if (record.root != keyring.root().certificate().fingerprint()) {
    throw Error(
        "the database belongs to another project than root.pem does. Check --database and the folder");
  }
  if (backends.store.empty()) {
    backends.store = record.store;
  } else if (store_name(backends.store) != store_name(record.store)) {
    throw Error("the project's payloads are in {}, not in {}. Correct --store, or use pleat-server move",
                store_name(record.store), store_name(backends.store));
  }
  return backends.store;
}

int default_port(bool tls) {
  return tls ? 443 : 80;
}

}  // namespace

Backends Backends::of(const fs::path& folder, Backends given) {
  const fs::path file = folder / kBackendsFile;
  if (!fs::exists(file)) {
    return given;
  }
  for (const std::string& line : split(read_file(file), "\r\n")) {
    const std::size_t equals = std::min(line.find('='), line.size());
    const std::string name(trim(line.substr(0, equals)));
    const std::string value(trim(line.substr(std::min(equals + 1, line.size()))));
    if (name == "format" && value != "1") {
      throw Error("{} has a format that this version of Pleat cannot read; upgrade Pleat", file.string());
    }
    if ((name == "database" && (value.empty() || is_postgres_url(value))) || name == "store") {
      std::string& member = name == "store" ? given.store : given.database;
      member = member.empty() ? value : member;
    } else if (name != "format" && !name.empty() && !name.starts_with('#')) {
      throw Error("{} has a line that is neither 'database = postgresql://...' nor 'store = s3://...'",
                  file.string());
    }
  }
  return given;
}

void Backends::save(const fs::path& folder) const {
  if (database.empty() && store.empty()) {
    remove_tree(folder / kBackendsFile);
  } else {
    write_file_atomically(folder / kBackendsFile,
                          fmt::format("format = 1\ndatabase = {}\nstore = {}\n", database, store), 0600);
  }
}

std::string Backends::location(const fs::path& folder) const {
  return database.empty() ? fs::absolute(folder / kDatabaseFile).string() : database;
}

void require_no_site(const fs::path& folder) {
  for (const char* name : {kDatabaseFile, kBackendsFile, "root.pem", "keys"}) {
    if (fs::exists(folder / name)) {
      throw Error("{} already holds {}, which will not be overwritten. Choose another folder",
                  folder.string(), name);
    }
  }
}

void Site::create(const fs::path& folder, const Addresses& addresses, const Backends& backends,
                  const KeyTerms& terms, const fs::path& offline, WallTime now) {
  const std::string location = backends.location(folder);
  found_site(folder, backends, fmt::format("init {} {}", addresses.url, offline.string()), [&] {
    if (!offline.empty()) {
      require_no_site(offline);
    }
    PayloadStore(folder / "payloads", backends.store).prepare();
    try {
      Keyring::create(folder, offline.empty() ? folder : offline, terms, now);
      backends.save(folder);
      Database::create(location, {.addresses = addresses,
                                  .root = Keyring(folder).root().certificate().fingerprint(),
                                  .store = backends.store});
    } catch (...) {
      // So that the command can be repeated. Neither was there before.
      if (!offline.empty() && !Database::exists(location)) {
        remove_tree(offline / "root.pem");
        remove_tree(offline / "keys");
      }
      throw;
    }
  });
}

Site::Site(const fs::path& path, const Backends& given)
    : folder(existing_site(path, given)),
      in_use_(io::FileLock::on_folder(folder, io::FileLock::Kind::kShared)),
      backends(Backends::of(folder, given)),
      database(backends.location(folder)),
      keyring(folder),
      store(folder / "payloads", agree_on_store(backends, database.catalog()->site, keyring)) {}

Project Site::project(std::int64_t id) {
  if (std::optional<Project> found = database.project(id)) {
    return *std::move(found);
  }
  throw Error("there is no project {}. List them with: pleat-server status {}", id, folder.string());
}

std::shared_ptr<const RunFacts> Site::run_facts(std::int64_t project, int run) {
  std::unique_lock lock(mutex_);
  if (const auto known = runs_.find({project, run}); known != runs_.end()) {
    return known->second;
  }
  lock.unlock();
  const Run record = database.run(project, run);
  const fs::path copy = store.fetch_and_keep(record.inputs_key);
  store.check_hashes(record.inputs_key, copy, [](std::string_view name) {
    return name.starts_with("core.") || name.starts_with("integrator.");
  });
  const unitfile::Inputs inputs = unitfile::find_inputs(copy);
  auto facts = std::make_shared<const RunFacts>(
      RunFacts{record, inputs, unitfile::read_settings(inputs), step_ps_of(inputs.integrator)});
  lock.lock();
  if (runs_.size() >= kRunsRemembered) {
    runs_.clear();
  }
  return runs_[{project, run}] = std::move(facts);
}

std::shared_ptr<const RunPhysics> Site::physics(const RunFacts& facts) {
  const auto remembered = [&] {
    const std::lock_guard lock(mutex_);
    const auto known = physics_.find(facts.run.inputs_key);
    return known != physics_.end() ? known->second : nullptr;
  };
  if (std::shared_ptr<const RunPhysics> known = remembered()) {
    return known;
  }
  const std::lock_guard reading(reading_physics_);
  if (std::shared_ptr<const RunPhysics> known = remembered()) {
    return known;
  }
  fetch_inputs(facts.run);
  auto fresh = std::make_shared<const RunPhysics>(read_run_physics(facts.inputs, facts.run.temperature));
  const std::lock_guard lock(mutex_);
  if (physics_bytes_ + fresh->bytes() > kPhysicsBytesRemembered) {
    physics_.clear();
    physics_bytes_ = 0;
  }
  physics_bytes_ += fresh->bytes();
  return physics_[facts.run.inputs_key] = std::move(fresh);
}

void Site::fetch_inputs(const Run& run) const {
  store.check_hashes(run.inputs_key, store.fetch_and_keep(run.inputs_key),
                     [](std::string_view name) { return name != kTopologyFile; });
}

std::string Site::register_signer(const ServerKeys& keys) {
  const std::string id = to_hex(crypto::sha256(keys.work.certificate + keys.work.intermediate).substr(0, 8));
  std::unique_lock lock(mutex_);
  if (signer_ != id) {
    lock.unlock();
    database.add_certificates({id, keys.work.certificate, keys.work.intermediate});
    lock.lock();
    signer_ = id;
  }
  return id;
}

void Site::exclude_others() {
  if (!in_use_.try_make_exclusive()) {
    throw Error("another pleat-server is using {}. Stop it first; clients keep their results meanwhile",
                folder.string());
  }
}

Endpoint parse_endpoint(std::string_view text, std::optional<int> default_port) {
  const bool bracketed = text.starts_with('[') && text.find(']') != std::string_view::npos;
  const std::size_t end = bracketed ? text.find(']') + 1 : std::min(text.find(':'), text.size());
  const std::string_view host = bracketed ? text.substr(1, end - 2) : text.substr(0, end);
  const std::string_view rest = text.substr(end);
  const int stated = rest.starts_with(':') ? parse_number<int>(rest.substr(1)).value_or(-1) : -1;
  const int port = rest.empty() ? default_port.value_or(-1) : stated;
  const bool plain = std::ranges::all_of(host, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == ':';
  });
  if (!plain || port < 0 || port > 65535) {
    throw Error("'{}' is not an address and port, such as 127.0.0.1:8080 or [::1]:8080", printable(text));
  }
  return {std::string(host), port};
}

Url parse_url(std::string_view text) {
  const bool tls = text.starts_with("https://");
  if (tls || text.starts_with("http://")) {
    std::string_view rest = text.substr(text.find("//") + 2);
    if (rest.ends_with('/')) {
      rest.remove_suffix(1);
    }
    if (rest.find_first_of("/?#@") == std::string_view::npos) {
      const Endpoint endpoint = parse_endpoint(rest, default_port(tls));
      if (!endpoint.host.empty() && endpoint.port != 0) {
        return {tls, endpoint};
      }
    }
  }
  throw Error(
      "'{}' is not a server's URL. Give http or https, a host and perhaps a port: https://example.org:8443",
      printable(text));
}

std::string Url::text() const {
  const bool ipv6 = endpoint.host.find(':') != std::string::npos;
  return fmt::format("{}://{}{}", tls ? "https" : "http", ipv6 ? "[" + endpoint.host + "]" : endpoint.host,
                     endpoint.port == default_port(tls) ? "" : fmt::format(":{}", endpoint.port));
}

bool Url::is_loopback() const {
  const std::string& host = endpoint.host;
  return to_lower(host) == "localhost" || host == "::1" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

}  // namespace pleat::server
