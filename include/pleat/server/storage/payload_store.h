// The server's large files, by key: a relative path. They lie in the server's folder or in a bucket. Keys
// under cores/, uploads/ and pieces/ name files, and the others folders, which a bucket holds as KEY.tar.
// Things are built in a Scratch and then put in whole. A folder also lists its files' hashes, and a core's
// key has its own.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/archive/tar.h"
#include "pleat/base/clock.h"
#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/system/io/file_lock.h"

namespace pleat::server {

class Bucket;

/// A payload is not what was stored.
class Damaged : public Error {
 public:
  using Error::Error;
};

/// Picks files by their paths in a folder. An empty one picks all.
using FileFilter = std::function<bool(std::string_view)>;

/// A temporary folder that PayloadStore::sweep_scratch() removes if its process dies.
class Scratch {
 public:
  /// Holds no folder.
  Scratch() = default;
  explicit Scratch(const fs::path& parent);
  fs::path operator/(const fs::path& name) const { return folder_->path() / name; }

 private:
  /// Outlives the folder, so that a sweep never removes it at the same time.
  io::FileLock lock_;
  std::unique_ptr<TemporaryDirectory> folder_;
};

/// A payload on this machine's disk, for as long as this lives.
struct Fetched {
  fs::path path;
  Scratch scratch;
};

class PayloadStore {
 public:
  /// `bucket_url` is empty for the folder `root` itself. With a bucket, `root` holds nothing that lasts.
  explicit PayloadStore(fs::path root, const std::string& bucket_url = "");
  ~PayloadStore();

  bool in_bucket() const { return bucket_ != nullptr; }
  /// Makes sure that the bucket, if any, exists and can be written.
  void prepare() const;

  Scratch scratch() const;
  void sweep_scratch() const;

  /// Stores a file or folder from a Scratch, durably, in place of any other. It may be moved away.
  void put(const std::string& key, const fs::path& staged) const;
  /// The same, but adds no hashes, which would vouch for it.
  void put_as_it_is(const std::string& key, const fs::path& staged) const;
  /// Stores a folder of these files, durably. The key must depend on their bytes, since one that is there may
  /// stay.
  void put_files(const std::string& key, const std::vector<archive::Member>& files) const;
  bool has(const std::string& key) const;
  /// What is not there may throw ENOENT here or when it is read.
  Fetched fetch(const std::string& key) const;
  /// `copy` is what was fetched. Throws Damaged unless it has the hashes that it was stored with. Returns
  /// false for a folder that was stored without any, by version 0.1.0.
  bool check_hashes(const std::string& key, const fs::path& copy, const FileFilter& wanted = {}) const;
  /// The same, but without hashes it checks all that it can without them.
  void require_whole(const std::string& key, const fs::path& copy) const;
  /// One file of a folder, checked against its hash.
  Content fetch_file(const std::string& key, std::string_view name) const;
  /// Of a finished result, in whichever form it has.
  archive::Member fetch_final_state(const std::string& key) const;
  /// For what is read again and again: a copy from a bucket stays in the cache.
  fs::path fetch_and_keep(const std::string& key) const;
  /// A path or a URL, for people.
  std::string where(const std::string& key) const;
  /// Never fails: what cannot be removed only takes up room. An empty key names nothing.
  void discard(const std::string& key) const;

  /// 0 if it is not there.
  std::uint64_t size(const std::string& key) const;
  /// The keys of `depth` names that lie under the folder `prefix`, with the times at which they were stored.
  std::vector<std::pair<std::string, WallTime>> list(const std::string& prefix, int depth) const;
  /// Takes the final state out of a result, which stays whole at every moment. Throws Damaged, with no
  /// change.
  void remove_final_state(const std::string& key) const;
  /// A copy of the whole store shares this lock, and whatever removes lasting payloads takes it alone.
  [[nodiscard]] io::FileLock lock_contents(io::FileLock::Kind kind) const;

  /// In this server's own folder, whatever holds the payloads.
  fs::path locate(const std::string& name) const { return root_ / name; }
  /// For what can be made again. It is never synced, so each boot starts a new one.
  const fs::path& cache() const { return cache_; }

  /// Waits until no other thread or process on this folder holds `name`. Hold one at a time.
  [[nodiscard]] io::FileLock lock(const std::string& name) const;

 private:
  /// The first of those files that the folder has. They must be in the order that a bucket has them in.
  archive::Member fetch_first(const std::string& key, const std::vector<std::string>& names) const;
  void download(const std::string& key, const fs::path& target) const;

  fs::path root_;
  fs::path cache_;
  std::unique_ptr<Bucket> bucket_;
};

/// With their paths inside it.
std::vector<archive::Member> files_in(const fs::path& folder);

}  // namespace pleat::server
