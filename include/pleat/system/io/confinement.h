// For the system wing alone: what the sandbox hands to a Process.
#pragma once

#include <functional>

#include "pleat/base/files.h"

namespace pleat::io {

struct Confinement {
  /// Linux: runs in the child just before the program, so it may only make system calls. Returns 0 or an
  /// errno.
  std::function<int()> enforce;
  /// Windows: what the child runs with.
  OsHandle token;
};

}  // namespace pleat::io
