#include "pleat/server/storage/payload_store.h"

#include <algorithm>
#include <vector>

#include "pleat/base/archive/tar.h"
#include "pleat/base/big_endian.h"
#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/log.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/contracts/unitfile/state.h"
#include "pleat/system/io/file_time.h"

#include "bucket.h"
#include "checksums.h"

namespace pleat::server {
namespace {

constexpr const char* kScratchFolder = "scratch";
constexpr const char* kLockFolder = "locks";

bool names_file(std::string_view key) {
  return key.starts_with("cores/") || key.starts_with("uploads/") || key.starts_with("pieces/");
}

std::string object_of(const std::string& key) {
  return names_file(key) ? key : key + ".tar";
}

std::string boot_name() {
  constexpr const char* kBootId = "/proc/sys/kernel/random/boot_id";
  return fs::exists(kBootId) ? read_file(kBootId).substr(0, 8) : to_hex(crypto::random_bytes(4));
}

void sync_tree(const fs::path& top) {
  if (!fs::is_directory(top)) {
    OutputFile(top).sync();
    return;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(top)) {
    sync_tree(entry.path());
  }
  sync_directory(top);
}

/// The hashes and the final state go first, since the next generation needs nothing else.
Content as_tar(std::vector<archive::Member> files, const fs::path& spill) {
  std::ranges::sort(files, {}, [](const archive::Member& file) {
    return std::tuple(file.path != kChecksumsFile, file.path != unitfile::kBinaryFinalStateFile,
                      file.path != unitfile::kFinalStateFile, std::string_view(file.path));
  });
  ContentWriter output(spill);
  archive::TarWriter writer(output);
  for (const archive::Member& file : files) {
    writer.add(file);
  }
  writer.finish();
  return output.finish();
}

/// The bucket's and the disk's failures are SystemErrors, so any other is the object's.
void reading_tar(const std::string& where, const std::function<void()>& read) {
  try {
    read();
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    throw_damaged(where, error.what());
  }
}

}  // namespace

std::vector<archive::Member> files_in(const fs::path& folder) {
  std::vector<archive::Member> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) {
      files.push_back(archive::Member::of_file(entry.path().lexically_relative(folder), entry.path()));
    }
  }
  return files;
}

Scratch::Scratch(const fs::path& parent) : folder_(std::make_unique<TemporaryDirectory>(parent, "")) {
  lock_ = io::FileLock::on_folder(folder_->path());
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
  const io::FileLock no_sweep = io::FileLock::on_folder(root_ / kScratchFolder, io::FileLock::Kind::kShared);
  return Scratch(root_ / kScratchFolder);
}

void PayloadStore::sweep_scratch() const {
  const io::FileLock no_new_folders = io::FileLock::on_folder(root_ / kScratchFolder);
  for (const fs::directory_entry& entry : fs::directory_iterator(root_ / kScratchFolder)) {
    if (const std::optional<io::FileLock> unused = io::FileLock::try_folder(entry.path())) {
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
  if (!names_file(key) && !fs::exists(staged / kChecksumsFile)) {
    const std::string checksums = checksums_of(key, files_in(staged));
    OutputFile(staged / kChecksumsFile).write(checksums);
  }
  put_as_it_is(key, staged);
}

void PayloadStore::put_as_it_is(const std::string& key, const fs::path& staged) const {
  if (bucket_ && names_file(key)) {
    bucket_->put(key, Content(InputFile(staged)));
  } else if (bucket_) {
    bucket_->put(object_of(key), as_tar(files_in(staged), cache_));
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
  // Of the bytes that were judged, and not of what this machine's disk has made of them.
  std::vector<archive::Member> listed = files;
  listed.push_back({kChecksumsFile, Content(checksums_of(key, files))});
  if (bucket_) {
    bucket_->put(object_of(key), as_tar(listed, cache_));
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
  for (const archive::Member& file : listed) {
    const fs::path path = staged / file.path;
    if (path.parent_path() != staged) {
      fs::create_directories(path.parent_path());
    }
    ContentReader bytes(file.content);
    OutputFile output(path, file.executable ? 0755 : 0644);
    copy_stream(bytes, output);
  }
  put_as_it_is(key, staged);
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
    reading_tar(where(key), [&] {
      archive::TarReader reader(*object, "its archive");
      archive::extract_unsynced(reader, target);
    });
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

bool PayloadStore::check_hashes(const std::string& key, const fs::path& copy,
                                const FileFilter& wanted) const {
  if (names_file(key)) {
    // cores/HASH/NAME, with the beginning of the hash.
    if (!to_hex(crypto::sha256_file(copy)).starts_with(fs::path(key).parent_path().filename().string())) {
      throw_damaged(where(key), "it does not have the SHA-256 that it was published with");
    }
    return true;
  }
  if (!fs::exists(copy / kChecksumsFile)) {
    return false;
  }
  try {
    require_checksums(
        read_file(copy / kChecksumsFile), key, where(key), wanted, [&](const std::string& name) {
          return fs::is_regular_file(copy / name) ? std::optional(Content(InputFile(copy / name)))
                                                  : std::nullopt;
        });
  } catch (const Damaged&) {
    // The bucket's may be whole, or may be mended.
    if (copy == cache_ / key) {
      remove_tree(copy);
    }
    throw;
  }
  return true;
}

void PayloadStore::require_whole(const std::string& key, const fs::path& copy) const {
  if (!check_hashes(key, copy)) {
    require_readable(copy, where(key));
  }
}

Content PayloadStore::fetch_file(const std::string& key, std::string_view name) const {
  return fetch_first(key, {std::string(name)}).content;
}

archive::Member PayloadStore::fetch_final_state(const std::string& key) const {
  return fetch_first(key, {unitfile::kBinaryFinalStateFile, unitfile::kFinalStateFile});
}

archive::Member PayloadStore::fetch_first(const std::string& key,
                                          const std::vector<std::string>& names) const {
  std::string name = names.back();
  const FileFilter wanted = [&](std::string_view other) { return std::ranges::count(names, other) > 0; };
  if (!bucket_) {
    check_hashes(key, locate(key), wanted);
    name = *std::find_if(names.begin(), names.end() - 1,
                         [&](const std::string& other) { return fs::is_regular_file(locate(key) / other); });
    if (fs::is_directory(locate(key) / name)) {
      throw SystemError(EISDIR, fmt::format("cannot read {} in {}", name, where(key)));
    }
    return {name, Content(InputFile(locate(key) / name))};
  }
  const std::unique_ptr<Source> object = bucket_->open(object_of(key));
  std::optional<std::string> checksums;
  std::optional<Content> found;
  reading_tar(where(key), [&] {
    archive::TarReader reader(*object, "its archive");
    for (std::optional<archive::TarEntry> entry; !found && (entry = reader.next());) {
      if (entry->path == kChecksumsFile && !wanted(entry->path)) {
        checksums = read_all(reader, limits::kMiB, kChecksumsFile);
      } else if (wanted(entry->path)) {
        name = entry->path;
        ContentWriter file(cache_);
        copy_stream(reader, file);
        found = file.finish();
      }
    }
  });
  if (checksums) {
    require_checksums(
        *checksums, key, where(key),
        [&](std::string_view other) { return found ? other == name : wanted(other); },
        [&](const std::string&) { return found; });
  }
  return found ? archive::Member{name, *found}
               : throw SystemError(ENOENT, fmt::format("cannot read {} in {}", name, where(key)));
}

fs::path PayloadStore::fetch_and_keep(const std::string& key) const {
  const fs::path path = bucket_ ? cache_ / key : locate(key);
  if (bucket_ && !fs::exists(path)) {
    // A thousand clients that want a new core must not start a thousand downloads.
    const io::FileLock one_at_a_time =
        io::FileLock::on_file(root_ / kLockFolder / ("cache-" + to_hex(crypto::sha256(key).substr(0, 1))));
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

std::uint64_t PayloadStore::size(const std::string& key) const {
  if (bucket_) {
    return bucket_->size(object_of(key));
  }
  const fs::path path = locate(key);
  if (!fs::is_directory(path)) {
    return fs::exists(path) ? fs::file_size(path) : 0;
  }
  std::uint64_t bytes = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
    bytes += entry.is_regular_file() ? entry.file_size() : 0;
  }
  return bytes;
}

std::vector<std::pair<std::string, WallTime>> PayloadStore::list(const std::string& prefix, int depth) const {
  std::vector<std::pair<std::string, WallTime>> keys;
  const auto has_depth = [&](const std::string& key) { return std::ranges::count(key, '/') + 1 == depth; };
  if (bucket_) {
    for (const auto& [object, time] : bucket_->list(prefix + "/")) {
      const std::string key = names_file(object) ? object : fs::path(object).replace_extension().string();
      if (has_depth(key) && object_of(key) == object) {
        keys.emplace_back(key, time);
      }
    }
    return keys;
  }
  std::error_code absent;
  for (fs::recursive_directory_iterator entry(locate(prefix), absent), end; entry != end; ++entry) {
    if (const std::string key = entry->path().lexically_relative(root_); has_depth(key)) {
      entry.disable_recursion_pending();
      keys.emplace_back(key, io::changed_at(entry->path()));
    }
  }
  return keys;
}

void PayloadStore::remove_final_state(const std::string& key) const {
  const Fetched copy = fetch(key);
  require_whole(key, copy.path);
  const std::vector<std::string> states{unitfile::kFinalStateFile, unitfile::kBinaryFinalStateFile};
  std::vector<archive::Member> files = files_in(copy.path);
  std::erase_if(files, [&](const archive::Member& file) {
    return file.path.starts_with(kChecksumsFile) || std::ranges::count(states, file.path) > 0;
  });
  if (bucket_) {
    put_files(key, files);
    return;
  }
  write_file_atomically(copy.path / kChecksumsFile, checksums_of(key, files));
  for (const std::string& name : states) {
    remove_tree(copy.path / name);
  }
}

io::FileLock PayloadStore::lock_contents(io::FileLock::Kind kind) const {
  return io::FileLock::on_folder(root_ / kLockFolder, kind);
}

io::FileLock PayloadStore::lock(const std::string& name) const {
  return io::FileLock::on_byte(root_ / kLockFolder / "names", read_big_endian(crypto::sha256(name), 0) / 2);
}

}  // namespace pleat::server
