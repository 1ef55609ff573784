// Where the dynamic loader would find a library, worked out without loading it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pleat/system/io/process.h"

namespace pleat::io {

/// The folders that the loader searches for a process with this environment.
class LibraryPath {
 public:
  explicit LibraryPath(const Environment& environment);

  /// In the loader's order. Relative ones are left out.
  const std::vector<fs::path>& folders() const { return folders_; }
  /// `name` is a file name or a path, as for dlopen.
  std::optional<fs::path> find(const std::string& name) const;

 private:
  std::vector<fs::path> folders_;
};

}  // namespace pleat::io
