#pragma once

#include <optional>
#include <string>

#include "pleat/base/files.h"

namespace pleat::io {

/// A lock that the kernel holds, so it ends with its process however that dies. It also keeps apart the
/// threads of one process.
class FileLock {
 public:
  enum class Kind { kShared, kExclusive };

  /// Holds nothing.
  FileLock() = default;

  /// These wait until the lock is free. A file is made if need be.
  static FileLock on_folder(const fs::path& folder, Kind kind = Kind::kExclusive);
  static FileLock on_file(const fs::path& file);
  /// So that one empty file can stand for many things.
  static FileLock on_byte(const fs::path& file, std::uint32_t offset);

  /// Nothing if another holds it, or if the folder has gone.
  static std::optional<FileLock> try_folder(const fs::path& folder);
  /// Nothing if another holds it. The file names the holder.
  static std::optional<FileLock> try_acquire(const fs::path& path);
  /// "process 1234", or "another process".
  static std::string holder(const fs::path& path);

  /// False if others share it.
  bool try_make_exclusive();

 private:
  explicit FileLock(OsHandle fd) : fd_(std::move(fd)) {}

  OsHandle fd_;
};

}  // namespace pleat::io
