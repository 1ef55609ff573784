#include "pleat/server/payload_store.h"

#include <algorithm>
#include <vector>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "pleat/archive/tar.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/crypto/hash.h"
#include "pleat/unitfile/result.h"

#include "bucket.h"

namespace pleat::server {
namespace {

constexpr const char* kScratchFolder = "scratch";
constexpr const char* kLockFolder = "locks";

bool names_file(std::string_view key) {
  return key.starts_with("cores/") || key.starts_with("uploads/");
}

std::string object_of(const std::string& key) {
  return names_file(key) ? key : key + ".tar";
}

std::string boot_name() {
  constexpr const char* kBootId = "/proc/sys/kernel/random/boot_id";
  return fs::exists(kBootId) ? read_file(kBootId).substr(0, 8) : to_hex(crypto::random_bytes(4));
}

/// The writes are all started before the first wait, so that the file system commits them together.
void sync_tree(const fs::path& top) {
  std::vector<fs::path> paths;
  if (fs::is_directory(top)) {
    paths.assign(fs::recursive_directory_iterator(top), {});
  }
  paths.push_back(top);
  for (const fs::path& path : paths) {
    const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    sync_file_range(fd.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
  for (const fs::path& path : paths) {
    // Some network file systems cannot sync a folder, and say EINVAL.
    const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!fd || (fsync(fd.get()) != 0 && errno != EINVAL)) {
      throw_errno("cannot sync {}", path.string());
    }
  }
}

/// The final state goes first, since the next generation needs nothing else.
void pack_folder(const fs::path& folder, const fs::path& tar) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) {
      names.push_back(entry.path().lexically_relative(folder));
    }
  }
  std::ranges::sort(
      names, {}, [](const std::string& name) { return std::pair(name != unitfile::kFinalStateFile, name); });
  OutputFile output(tar);
  archive::TarWriter writer(output);
  for (const std::string& name : names) {
    writer.add_file(name, folder / name);
  }
  writer.finish();
}

}  // namespace

UniqueFd open_locked(const fs::path& path, int flags, int operation) {
  UniqueFd fd(open(path.c_str(), flags | O_CLOEXEC, 0644));
  if (!fd || TEMP_FAILURE_RETRY(flock(fd.get(), operation)) != 0) {
    throw_errno("cannot lock {}", path.string());
  }
  return fd;
}

Scratch::Scratch(const fs::path& parent) : folder_(std::make_unique<TemporaryDirectory>(parent, "")) {
  lock_ = open_locked(folder_->path(), O_RDONLY, LOCK_EX);
}

PayloadStore::PayloadStore(fs::path root, const std::string& bucket_url)
    : root_(std::move(root)),
      cache_(root_ / "cache" / boot_name()),
      bucket_(bucket_url.empty() ? nullptr : std::make_unique<Bucket>(bucket_url)) {
  make_directories(root_ / kScratchFolder);
  make_directories(root_ / kLockFolder);
}

PayloadStore::~PayloadStore() = default;

void PayloadStore::prepare() const {
  if (bucket_) {
    bucket_->prepare();
    const Scratch folder = scratch();
    const std::string key = "uploads/probe-" + to_hex(crypto::random_bytes(4));
    OutputFile(folder / "probe").write("probe");
    bucket_->put(key, folder / "probe");
    bucket_->remove(key);
  }
}

Scratch PayloadStore::scratch() const {
  // Keeps a sweep from seeing the new folder before it is locked.
  const UniqueFd no_sweep = open_locked(root_ / kScratchFolder, O_RDONLY, LOCK_SH);
  return Scratch(root_ / kScratchFolder);
}

void PayloadStore::sweep_scratch() const {
  const UniqueFd no_new_folders = open_locked(root_ / kScratchFolder, O_RDONLY, LOCK_EX);
  for (const fs::directory_entry& entry : fs::directory_iterator(root_ / kScratchFolder)) {
    const UniqueFd folder(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    if (folder && flock(folder.get(), LOCK_EX | LOCK_NB) == 0) {
      remove_tree(entry.path());
    }
  }
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(cache_.parent_path(), absent)) {
    if (entry.path() != cache_) {
      remove_tree(entry.path());
    }
  }
}

void PayloadStore::put(const std::string& key, const fs::path& staged) const {
  if (bucket_ && names_file(key)) {
    bucket_->put(key, staged);
  } else if (bucket_) {
    const fs::path tar = staged.string() + ".tar";
    pack_folder(staged, tar);
    bucket_->put(object_of(key), tar);
  } else {
    const fs::path target = locate(key);
    sync_tree(staged);
    make_directories(target.parent_path());
    if (!names_file(key)) {
      remove_tree(target);
    }
    rename_durably(staged, target);
  }
}

void PayloadStore::put_copy(const std::string& key, const fs::path& source) const {
  const Scratch folder = scratch();
  fs::copy(source, folder / "copy", fs::copy_options::recursive);
  put(key, folder / "copy");
}

bool PayloadStore::has(const std::string& key) const {
  return bucket_ ? bucket_->has(object_of(key)) : fs::exists(locate(key));
}

void PayloadStore::download(const std::string& key, const fs::path& target, std::string_view only) const {
  const std::unique_ptr<Source> object = bucket_->open(object_of(key));
  if (names_file(key)) {
    OutputFile file(target);
    copy_stream(*object, file);
  } else {
    archive::TarReader reader(*object, where(key));
    archive::extract_unsynced(reader, target, only);
  }
}

Fetched PayloadStore::fetch(const std::string& key, std::string_view only) const {
  if (!bucket_) {
    return {locate(key), {}};
  }
  Scratch folder = scratch();
  const fs::path path = folder / (names_file(key) ? "file" : "");
  download(key, path, only);
  return {path, std::move(folder)};
}

fs::path PayloadStore::fetch_and_keep(const std::string& key) const {
  const fs::path path = bucket_ ? cache_ / key : locate(key);
  if (bucket_ && !fs::exists(path)) {
    // A thousand clients that want a new core must not start a thousand downloads.
    const UniqueFd one_at_a_time =
        open_locked(root_ / kLockFolder / ("cache-" + to_hex(crypto::sha256(key).substr(0, 1))),
                    O_RDWR | O_CREAT, LOCK_EX);
    if (!fs::exists(path)) {
      const Scratch folder = scratch();
      download(key, folder / "copy", {});
      fs::create_directories(path.parent_path());
      fs::rename(folder / "copy", path);
    }
  }
  return path;
}

std::string PayloadStore::where(const std::string& key) const {
  return bucket_ ? bucket_->url_of(object_of(key)) : locate(key).string();
}

void PayloadStore::discard(const std::string& key) const {
  if (key.empty()) {
    return;
  }
  try {
    bucket_ ? bucket_->remove(object_of(key)) : remove_tree(locate(key));
  } catch (const Error& error) {
    log::warning("A payload is no longer needed, but stays: {}", error.what());
  }
}

UniqueFd PayloadStore::lock(const std::string& name) const {
  // Names share 4096 files, so that none ever needs removing.
  return open_locked(root_ / kLockFolder / to_hex(crypto::sha256(name)).substr(0, 3), O_RDWR | O_CREAT,
                     LOCK_EX);
}

}  // namespace pleat::server
