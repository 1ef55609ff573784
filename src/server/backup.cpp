// The database is copied first, as of one moment, and then the payloads that it names. Those never change, so
// one that the target has already is skipped.
#include "pleat/server/backup.h"

#include <fcntl.h>
#include <sys/file.h>

#include "pleat/base/error.h"

namespace pleat::server {
namespace {

/// A backup is a server's folder but for its database's place, so that nobody serves it by mistake and the
/// next backup overwrites nothing that is in use.
constexpr const char* kBackupDatabase = "backup.db";
constexpr std::chrono::seconds kCopyReportPeriod{2};

class PayloadCopier {
 public:
  PayloadCopier(const PayloadStore& from, const PayloadStore& to, const Report& report)
      : from_(from), to_(to), report_(report) {}

  /// False if it is gone.
  bool copy(const std::string& key) {
    if (mono_now() >= next_report_) {
      summarize();
    }
    if (to_.has(key)) {
      ++present_;
      return true;
    }
    try {
      to_.put_copy(key, from_.fetch(key).path);
    } catch (const std::exception&) {
      if (from_.has(key)) {
        throw;
      }
      return false;
    }
    // A folder that was being removed may have been copied in part.
    if (!from_.has(key)) {
      to_.discard(key);
      return false;
    }
    ++copied_;
    return true;
  }

  void summarize() {
    report_(fmt::format("Payloads: {} copied, {} already there", copied_, present_));
    next_report_ = mono_now() + kCopyReportPeriod;
  }

 private:
  const PayloadStore& from_;
  const PayloadStore& to_;
  const Report& report_;
  std::int64_t copied_ = 0;
  std::int64_t present_ = 0;
  MonoTime next_report_ = mono_now() + kCopyReportPeriod;
};

void copy_state(Database& database, const PayloadStore& store, const std::string& location,
                const PayloadStore& target, const std::string& target_url, const Report& report) {
  target.prepare();
  PayloadCopier copier(store, target, report);
  database.copy_to(location, target_url, [&](const std::string& key) { return copier.copy(key); });
  copier.summarize();
}

void copy_keys(const fs::path& from, const fs::path& to) {
  make_directories(to / "keys");
  fs::permissions(to / "keys", fs::perms::owner_all);
  for (const char* name : {"root.pem", "GPUs.txt", "keys/root.key", "keys/core.pem", "keys/servers.pem"}) {
    if (fs::exists(from / name)) {
      write_file_atomically(to / name, read_file(from / name),
                            fs::path(name).has_parent_path() ? 0600 : 0644);
    }
  }
}

}  // namespace

void back_up(Site& site, const fs::path& out, const Report& report) {
  if (!fs::exists(out / "root.pem")) {
    require_no_site(out);
  } else if (fs::exists(out / kDatabaseFile) || !Backends::of(out).database.empty() ||
             read_file(out / "root.pem") != read_file(site.folder / "root.pem")) {
    throw Error("{} holds a server, or another project's backup. Choose another folder", out.string());
  }
  make_directories(out);
  const UniqueFd one_at_a_time = open_locked(out, O_RDONLY, LOCK_EX);
  write_file_atomically(out / "root.pem", read_file(site.folder / "root.pem"));
  copy_keys(site.folder, out);
  const PayloadStore target(out / "payloads");
  target.sweep_scratch();
  copy_state(site.database, site.store, out / kBackupDatabase, target, "", report);
  report(fmt::format("Backed up to {}. It holds secret keys{}", out.string(),
                     fs::exists(out / "keys/root.key") ? "" : ", but not those that are kept offline"));
}

void restore(const fs::path& backup, const fs::path& folder, const Backends& backends, const Report& report) {
  if (!fs::exists(backup / kBackupDatabase)) {
    throw Error("{} is not a finished backup: it has no {}", backup.string(), kBackupDatabase);
  }
  require_no_site(folder);
  Database database(backup / kBackupDatabase);
  copy_state(database, PayloadStore(backup / "payloads"), backends.location(folder),
             PayloadStore(folder / "payloads", backends.store), backends.store, report);
  copy_keys(backup, folder);
  backends.save(folder);
  report(fmt::format("Restored to {0}. Start it with: pleat-server serve {0}", folder.string()));
}

void move_site(Site& site, const Backends& to, const Report& report) {
  if (!site.backends.database.empty() || (!to.store.empty() && site.store.in_bucket())) {
    throw Error("{} is not embedded any more. To change its back ends, use pleat-server backup and restore",
                site.folder.string());
  }
  site.exclude_others();
  const Backends after{to.database, to.store.empty() ? site.backends.store : to.store};
  const PayloadStore target(site.folder / "payloads", after.store);
  const fs::path file = site.folder / kDatabaseFile;
  const fs::path moved = file.string() + ".moved";
  if (to.database.empty()) {
    // Walking a snapshot is how the payloads are found.
    const Scratch scratch = site.store.scratch();
    copy_state(site.database, site.store, scratch / kDatabaseFile, target, after.store, report);
    site.database.transaction([&] { site.database.set_store(after.store); });
  } else {
    copy_state(site.database, site.store, to.database, target, after.store, report);
  }
  after.save(site.folder);
  if (!to.database.empty()) {
    // An older pleat-server would go on serving from it.
    for (const char* suffix : {"", "-wal", "-shm"}) {
      if (fs::exists(file.string() + suffix)) {
        rename_durably(file.string() + suffix, moved.string() + suffix);
      }
    }
    report(fmt::format("The database is now PostgreSQL. {}* may be deleted", moved.string()));
  }
  if (!to.store.empty()) {
    report(
        fmt::format("The payloads are now in the bucket. cores/, inputs/ and results/ in {} may be deleted",
                    (site.folder / "payloads").string()));
  }
}

}  // namespace pleat::server
