#include "pleat/server/payload_store.h"

#include <algorithm>
#include <vector>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/crypto/hash.h"

namespace pleat::server {
namespace {

constexpr const char* kScratchFolder = "scratch";
constexpr const char* kLockFolder = "locks";

/// Locks belong to the open file, so they also keep apart the threads of one process.
UniqueFd open_locked(const fs::path& path, int flags, int operation) {
  UniqueFd fd(open(path.c_str(), flags | O_CLOEXEC, 0644));
  if (!fd || TEMP_FAILURE_RETRY(flock(fd.get(), operation)) != 0) {
    throw_errno("cannot lock {}", path.string());
  }
  return fd;
}

/// Appends the part of `bytes`, which belong at `position`, that lies beyond the file's end.
void append_new_part(const UniqueFd& file, std::uint64_t position, std::string_view bytes) {
  if (TEMP_FAILURE_RETRY(flock(file.get(), LOCK_EX)) != 0) {
    throw_errno("cannot lock an upload");
  }
  const auto held = static_cast<std::uint64_t>(lseek(file.get(), 0, SEEK_END));
  bytes.remove_prefix(std::min<std::uint64_t>(held - position, bytes.size()));
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file.get(), bytes.data(), bytes.size()));
    if (count < 0) {
      throw_errno("cannot write an upload");
    }
    bytes.remove_prefix(count);
  }
  flock(file.get(), LOCK_UN);
}

}  // namespace

Scratch::Scratch(const fs::path& parent)
    : folder_(parent, ""), lock_(open_locked(folder_.path(), O_RDONLY, LOCK_EX)) {}

PayloadStore::PayloadStore(fs::path root) : root_(std::move(root)) {
  make_directories(root_ / kScratchFolder);
  make_directories(root_ / kLockFolder);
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
}

void PayloadStore::put(const std::string& key, const fs::path& staged) const {
  const fs::path target = locate(key);
  make_directories(target.parent_path());
  if (fs::is_directory(staged)) {
    remove_tree(target);
  }
  rename_durably(staged, target);
}

void PayloadStore::discard(const std::string& key) const {
  if (std::error_code ignored; !key.empty()) {
    fs::remove_all(locate(key), ignored);
  }
}

UniqueFd PayloadStore::lock(const std::string& name) const {
  // Names share 256 files, so that none ever needs removing.
  return open_locked(root_ / kLockFolder / to_hex(crypto::sha256(name).substr(0, 1)), O_RDWR | O_CREAT,
                     LOCK_EX);
}

std::uint64_t PayloadStore::open_upload(const std::string& key) const {
  make_directories(locate(key).parent_path());
  return OutputFile(locate(key)).size();
}

std::optional<std::uint64_t> PayloadStore::extend_upload(const std::string& key, std::uint64_t size,
                                                         std::uint64_t offset, Source& bytes) const {
  const UniqueFd file(open(locate(key).c_str(), O_WRONLY | O_CLOEXEC));
  if (!file && errno != ENOENT) {
    throw_errno("cannot open an upload");
  }
  const auto held = [&] { return static_cast<std::uint64_t>(lseek(file.get(), 0, SEEK_END)); };
  if (!file || held() < offset) {
    return std::nullopt;
  }
  // Nothing is synced: a power cut can only shorten or spoil the upload, and the hash decides in the end.
  std::vector<char> block(64 << 10);
  while (offset < size) {
    const std::size_t count =
        bytes.read({block.data(), std::min<std::uint64_t>(block.size(), size - offset)});
    if (count == 0) {
      break;
    }
    append_new_part(file, offset, {block.data(), count});
    offset += count;
  }
  return held();
}

std::string download_key(const std::string& attempt_id) {
  return "downloads/" + attempt_id;
}

std::string upload_key(const std::string& attempt_id) {
  return "uploads/" + attempt_id;
}

}  // namespace pleat::server
