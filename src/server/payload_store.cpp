#include "pleat/server/payload_store.h"

#include <algorithm>
#include <vector>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "pleat/archive/tar.h"
#include "pleat/base/big_endian.h"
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

std::vector<archive::Member> files_in(const fs::path& folder) {
  std::vector<archive::Member> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) {
      files.push_back(archive::Member::of_file(entry.path().lexically_relative(folder), entry.path()));
    }
  }
  return files;
}

/// The final state goes first, since the next generation needs nothing else.
Content as_tar(std::vector<archive::Member> files, const fs::path& spill) {
  std::ranges::sort(files, {}, [](const archive::Member& file) {
    return std::pair(file.path != unitfile::kFinalStateFile, std::string_view(file.path));
  });
  ContentWriter output(spill);
  archive::TarWriter writer(output);
  for (const archive::Member& file : files) {
    writer.add(file);
  }
  writer.finish();
  return output.finish();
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
    const std::string key = "uploads/probe-" + to_hex(crypto::random_bytes(4));
    bucket_->put(key, Content("probe"));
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
    // Format 2 kept packed units in the cache.
    remove_tree(entry.path() != cache_ ? entry.path() : cache_ / "units");
  }
}

void PayloadStore::put(const std::string& key, const fs::path& staged) const {
  if (bucket_ && names_file(key)) {
    bucket_->put(key, Content(InputFile(staged)));
  } else if (bucket_) {
    put_files(key, files_in(staged));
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

void PayloadStore::put_files(const std::string& key, const std::vector<archive::Member>& files) const {
  if (bucket_) {
    bucket_->put(object_of(key), as_tar(files, cache_));
    return;
  }
  if (const fs::path target = locate(key); fs::exists(target)) {
    // It came in whole, and a verdict may rest on it. Whoever put it there may have died before this.
    sync_directory(target.parent_path());
    return;
  }
  const Scratch folder = scratch();
  const fs::path staged = folder / "files";
  fs::create_directory(staged);
  for (const archive::Member& file : files) {
    const fs::path path = staged / file.path;
    if (path.parent_path() != staged) {
      fs::create_directories(path.parent_path());
    }
    ContentReader bytes(file.content);
    OutputFile output(path, file.executable ? 0755 : 0644);
    copy_stream(bytes, output);
  }
  put(key, staged);
}

bool PayloadStore::has(const std::string& key) const {
  return bucket_ ? bucket_->has(object_of(key)) : fs::exists(locate(key));
}

void PayloadStore::download(const std::string& key, const fs::path& target) const {
  const std::unique_ptr<Source> object = bucket_->open(object_of(key));
  if (names_file(key)) {
    OutputFile file(target);
    copy_stream(*object, file);
  } else {
    archive::TarReader reader(*object, where(key));
    archive::extract_unsynced(reader, target);
  }
}

Fetched PayloadStore::fetch(const std::string& key) const {
  if (!bucket_) {
    return {locate(key), {}};
  }
  Scratch folder = scratch();
  const fs::path path = folder / (names_file(key) ? "file" : "");
  download(key, path);
  return {path, std::move(folder)};
}

Content PayloadStore::fetch_file(const std::string& key, std::string_view name) const {
  if (!bucket_) {
    return Content(InputFile(locate(key) / name));
  }
  const std::unique_ptr<Source> object = bucket_->open(object_of(key));
  archive::TarReader reader(*object, where(key));
  while (const std::optional<archive::TarEntry> entry = reader.next()) {
    if (entry->path == name) {
      ContentWriter file(cache_);
      copy_stream(reader, file);
      return file.finish();
    }
  }
  throw SystemError(ENOENT, fmt::format("cannot read {} in {}", name, where(key)));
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
      download(key, folder / "copy");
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
  // Each name has a byte of one file, which stays empty.
  UniqueFd file(open((root_ / kLockFolder / "names").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644));
  const struct flock range {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = read_big_endian(crypto::sha256(name), 0) / 2,
    .l_len = 1
  };
  if (!file || TEMP_FAILURE_RETRY(fcntl(file.get(), F_OFD_SETLKW, &range)) != 0) {
    throw_errno("cannot take a lock in {}", (root_ / kLockFolder).string());
  }
  return file;
}

}  // namespace pleat::server
