// The part of the sandbox that decides by system call: whatever Landlock does not cover on this kernel.
#pragma once

#include <vector>

#include <linux/filter.h>

#include "pleat/system/sandbox/sandbox.h"

namespace pleat::sandbox {

bool seccomp_available();

class SyscallFilter {
 public:
  /// For a child of the calling process.
  SyscallFilter(int landlock_abi, const Policy& policy);

  /// Confines the calling process. Makes only system calls; returns 0 or an errno.
  int enforce();

 private:
  std::vector<sock_filter> program_;
};

}  // namespace pleat::sandbox
