// The part of the sandbox that decides by path.
#pragma once

#include <cstdint>
#include <vector>

#include "paths.h"

namespace pleat::sandbox {

/// The versions of Landlock that first cover each thing.
inline constexpr int kAbiRefer = 2;
inline constexpr int kAbiTruncate = 3;
inline constexpr int kAbiTcp = 4;
inline constexpr int kAbiDeviceIoctl = 5;
inline constexpr int kAbiScopes = 6;
inline constexpr int kAbiUnixSockets = 9;

/// 0 without Landlock.
int landlock_abi();

/// Must outlive the confined process. A rule belongs to an inode, and /proc makes a new inode for an entry
/// that has left the kernel's cache, so the entries that have rules are kept open.
class Ruleset {
 public:
  Ruleset(int abi, const std::vector<Grant>& grants);

  /// Confines the calling process. Makes only system calls; returns 0 or an errno.
  int enforce() const;

 private:
  int add_rule(int fd, std::uint64_t rights) const;
  int allow_own(const char* path, std::uint64_t rights) const;

  std::uint64_t handled_;
  OsHandle ruleset_;
  std::vector<OsHandle> kept_open_;
  /// The child's own entries exist only after the fork. It sends them here, where they stay unread and so
  /// open.
  io::Pipe keeper_;
};

}  // namespace pleat::sandbox
