#include "pleat/server/storage/site.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

#include "bucket.h"
#include "folder_setup.h"

namespace pleat::server {
namespace {

fs::path existing_site(const fs::path& folder, const Backends& given) {
  require_founded(folder);
  if (!fs::exists(folder / kDatabaseFile) && Backends::of(folder, given).database.empty()) {
    throw Error("{0} is not a server's folder: it has no {1}. Make one with: pleat-server init {0} --url URL",
                folder.string(), kDatabaseFile);
  }
  if (!fs::exists(folder / "root.pem")) {
    throw Error("{} has no root.pem. Copy that file and keys/servers.pem from the lab's first server",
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

/// A server with another lab's keys, or with the wrong store, would do harm before anyone noticed.
const std::string& agree_on_store(Backends& backends, const SiteRecord& record, const Keyring& keyring) {
  if (!keyring.has_had_root(record.root)) {
    throw Error("the database belongs to another lab than root.pem does. Check --database and the folder");
  }
  if (backends.store.empty()) {
    backends.store = record.store;
  } else if (store_name(backends.store) != store_name(record.store)) {
    throw Error("the lab's payloads are in {}, not in {}. Correct --store, or use pleat-server move",
                store_name(record.store), store_name(backends.store));
  }
  return backends.store;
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
      store(folder / "payloads", agree_on_store(backends, database.catalog.current()->site, keyring)) {}

void Site::exclude_others() {
  if (!in_use_.try_make_exclusive()) {
    throw Error("another pleat-server is using {}. Stop it first; clients keep their results meanwhile",
                folder.string());
  }
}

}  // namespace pleat::server
