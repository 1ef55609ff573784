#pragma once

#include <optional>
#include <string>

#include "pleat/base/files.h"

namespace pleat::io {

/// An exclusive lock that the kernel holds, so it ends with its process however that dies. The file names the
/// holder.
class FileLock {
 public:
  /// Nothing if another holds it.
  static std::optional<FileLock> try_acquire(const fs::path& path);
  /// "process 1234", or "another process".
  static std::string holder(const fs::path& path);

 private:
  explicit FileLock(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
};

}  // namespace pleat::io
