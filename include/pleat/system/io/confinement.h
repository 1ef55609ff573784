// For the system wing alone: what the sandbox hands to a Process on Linux.
#pragma once

#include <functional>

namespace pleat::io {

struct Confinement {
  /// Runs in the child just before the program, so it may only make system calls. Returns 0 or an errno.
  std::function<int()> enforce;
};

}  // namespace pleat::io
