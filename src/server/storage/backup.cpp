// The database is copied first, as of one moment, and then the payloads that it names. Those never change, so
// one that the target has already is only checked.
#include "pleat/server/storage/backup.h"

#include "pleat/base/crypto/hash.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"

#include "dispatch/attempts.h"
#include "folder_setup.h"
#include "key_files.h"
#include "restored_secrets.h"
#include "state_copy.h"

namespace pleat::server {
namespace {

/// A backup is a server's folder but for its database's place, so that nobody serves it by mistake and the
/// next backup overwrites nothing that is in use.
constexpr const char* kBackupDatabase = "backup.db";

void copy_keys(const fs::path& from, const fs::path& to) {
  make_directories(to / "keys");
  fs::permissions(to / "keys", fs::perms::owner_all);
  for (const char* name : {"root.pem", "GPUs.txt", "keys/root.key", "keys/core.pem", "keys/servers.pem",
                           "keys/statement.json"}) {
    if (fs::exists(from / name)) {
      write_file_atomically(to / name, read_file(from / name),
                            fs::path(name).has_parent_path() ? 0600 : 0644);
    }
  }
}

/// The keys in `folder` that can be kept offline, but for those that `other` has too.
std::string signing_keys_in(const fs::path& folder, const fs::path& other = {}) {
  std::vector<std::string> files;
  for (const char* name : {"keys/root.key", "keys/core.pem"}) {
    if (fs::exists(folder / name) && (other.empty() || !fs::exists(other / name))) {
      files.push_back(folder / name);
    }
  }
  return join(files, " and ");
}

void require_no_flaws(std::int64_t flawed, std::string_view done) {
  if (flawed > 0) {
    throw Error("all else was {}, but the payloads named above are damaged or missing ({})", done, flawed);
  }
}

/// Opening a database or a store writes to it, so a restore opens a copy of the one and links to the other.
void mirror_backup(const fs::path& backup, const fs::path& mirror) {
  make_directories(mirror / "payloads");
  for (const char* suffix : {"", "-wal"}) {
    if (const std::string name = std::string(kBackupDatabase) + suffix; fs::exists(backup / name)) {
      copy_writable(backup / name, mirror / name);
    }
  }
  if (!fs::exists(backup / "payloads")) {
    return;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(fs::absolute(backup / "payloads"))) {
    if (const fs::path name = entry.path().filename();
        name != "scratch" && name != "locks" && name != "cache") {
      fs::create_symlink(entry.path(), mirror / "payloads" / name);
    }
  }
}

bool knows_result(Database& database, const Unit& unit) {
  return database.units.find(unit.project, unit.run, unit.clone, unit.gen).value_or(Unit()).result_key ==
             unit.result_key ||
         std::ranges::count(database.invalidations.of(unit.project, unit.run, unit.clone), unit.result_key,
                            &Invalidation::key) > 0;
}

/// The backup may be the only record of work that a server has lost since, by a restore from an older one.
void require_nothing_newer(Site& site, const fs::path& backup) {
  const Scratch scratch = site.store.scratch();
  mirror_backup(backup, scratch / "backup");
  Database earlier(scratch / "backup" / kBackupDatabase);
  const std::shared_ptr<const Catalog> catalog = earlier.catalog.current();
  for (const Project& project : catalog->projects) {
    // The very latest may have been dated by a clock that was ahead.
    for (const WallTime time : {wall_now(), WallTime::max()}) {
      const std::optional<Unit> last = earlier.units.latest_done(project.id, time);
      if (last && !knows_result(site.database, *last) && !site.database.storage.was_removed(project.id)) {
        throw Error(
            "{} holds a result of {} that this server lacks. Nothing was changed. Choose another folder",
            backup.string(), describe(*last));
      }
    }
  }
}

}  // namespace

bool lies_within(const fs::path& path, const fs::path& folder) {
  const fs::path way =
      fs::weakly_canonical(fs::absolute(path)).lexically_relative(fs::weakly_canonical(fs::absolute(folder)));
  return !way.empty() && *way.begin() != "..";
}

void back_up(Site& site, const fs::path& out, const Report& report) {
  // Half a change of keys would leave the backup with a root whose key it lacks.
  begin_key_change(site.folder);
  if (!fs::exists(out / "root.pem")) {
    require_no_site(out);
  } else if (fs::exists(out / kDatabaseFile) || !Backends::of(out).database.empty() ||
             read_file(out / "root.pem") != read_file(site.folder / "root.pem")) {
    throw Error(
        "{} holds a server, or a backup of another lab or from before a new root. Choose another folder",
        out.string());
  }
  make_directories(out);
  const io::FileLock one_at_a_time = io::FileLock::on_folder(out);
  const io::FileLock no_pruning = site.store.lock_contents(io::FileLock::Kind::kShared);
  if (fs::exists(out / kBackupDatabase)) {
    require_nothing_newer(site, out);
  }
  write_file_atomically(out / "root.pem", read_file(site.folder / "root.pem"));
  {
    const io::FileLock unchanging = begin_key_change(site.folder);
    copy_keys(site.folder, out);
  }
  const PayloadStore target(out / "payloads");
  target.sweep_scratch();
  const std::int64_t flawed =
      copy_state(site.database, site.store, {out / kBackupDatabase, target, ""}, Flaws::kReport, report);
  report(fmt::format("Backed up to {}. It holds secret keys{}", out.string(),
                     fs::exists(out / "keys/root.key") ? "" : ", but not those that are kept offline"));
  if (const std::string left = signing_keys_in(out, site.folder); !left.empty()) {
    report(fmt::format(
        "Warning: an earlier backup left {}, which the server no longer has and a restore would bring back. "
        "To keep such a key offline, check that you have it elsewhere and delete it there",
        left));
  }
  require_no_flaws(flawed, "backed up");
}

void restore(const fs::path& backup, const fs::path& folder, const Backends& backends, Secrets secrets,
             const Report& report) {
  if (!fs::exists(backup / kBackupDatabase)) {
    throw Error("{} is not a finished backup: it has no {}", backup.string(), kBackupDatabase);
  }
  for (const char* name : {"root.pem", "keys/servers.pem"}) {
    if (!fs::exists(backup / name)) {
      throw Error("{} has no {}, without which nothing can be served. Put that file back", backup.string(),
                  name);
    }
  }
  if (lies_within(folder, backup)) {
    throw Error("{} is inside the backup, which must stay as it is. Choose another folder", folder.string());
  }
  std::int64_t flawed = 0;
  std::string url;
  const std::string purpose = secrets == Secrets::kKeep ? "restore --keep-secrets " : "restore ";
  found_site(folder, backends, purpose + crypto::sha256_file(backup / kBackupDatabase), [&] {
    copy_keys(backup, folder);
    backends.save(folder);
    const PayloadStore target(folder / "payloads", backends.store);
    target.sweep_scratch();
    const Scratch scratch = target.scratch();
    const fs::path mirror = scratch / "backup";
    mirror_backup(backup, mirror);
    Database database(mirror / kBackupDatabase);
    database.transaction([&] { database.catalog.set_restored(wall_now()); });
    url = database.catalog.current()->site.addresses.url;
    if (secrets == Secrets::kReplace) {
      revoke_restored_tokens(database, report);
      revoke_restored_keys(folder, wall_now());
    }
    // The mirror is gone by the time that anyone reads its name.
    const Report about_backup = [&](std::string line) {
      if (const std::size_t at = line.find(mirror.native()); at != std::string::npos) {
        line.replace(at, mirror.native().size(), backup.native());
      }
      report(line);
    };
    flawed = copy_state(database, PayloadStore(mirror / "payloads"),
                        {backends.location(folder), target, backends.store}, Flaws::kReport, about_backup);
  });
  if (const std::string keys = signing_keys_in(folder); !keys.empty()) {
    report(
        fmt::format("The backup brought {}, which serving does not need. If you keep such a key offline, "
                    "take it off this machine again",
                    keys));
  }
  report(
      fmt::format("Restored to {0}\nIt sends clients to {1}. If the lab is elsewhere now, first run: "
                  "pleat-server configure {0} --url URL",
                  folder.string(), url));
  if (secrets == Secrets::kReplace) {
    report(steps_after_revoking(folder));
  }
  report("Start it with: pleat-server serve " + folder.string());
  require_no_flaws(flawed, "restored");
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
    copy_state(site.database, site.store, {scratch / kDatabaseFile, target, after.store}, Flaws::kRefuse,
               report);
    site.database.transaction([&] { site.database.catalog.set_store(after.store); });
  } else {
    copy_state(site.database, site.store, {to.database, target, after.store}, Flaws::kRefuse, report);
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
