#include "ruleset.h"

#include <array>
#include <cstring>

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pleat/base/error.h"

namespace pleat::sandbox {
namespace {

// Newer than the headers of the systems that Pleat builds on.
constexpr std::uint64_t kRefer = 1 << 13;
constexpr std::uint64_t kTruncate = 1 << 14;
constexpr std::uint64_t kDeviceIoctl = 1 << 15;
constexpr std::uint64_t kResolveUnix = 1 << 16;
constexpr std::uint64_t kBindAndConnectTcp = 0b11;
constexpr std::uint64_t kScopeAbstractSocketsAndSignals = 0b11;

struct RulesetAttributes {
  std::uint64_t handled_files;
  std::uint64_t handled_network;
  std::uint64_t scoped;
};

constexpr std::uint64_t kFirstRights = kRefer - 1;
constexpr std::uint64_t kRead = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr std::uint64_t kOverwrite = LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;
constexpr std::uint64_t kChangeFolder = LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                                        LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
                                        LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_SYM | kRefer;

std::uint64_t handled_rights(int abi) {
  return kFirstRights | (abi >= kAbiRefer ? kRefer : 0) | (abi >= kAbiTruncate ? kTruncate : 0) |
         (abi >= kAbiDeviceIoctl ? kDeviceIoctl : 0) | (abi >= kAbiUnixSockets ? kResolveUnix : 0);
}

std::uint64_t rights_of(Access access) {
  switch (access) {
    case Access::kList:
      return LANDLOCK_ACCESS_FS_READ_DIR;
    case Access::kRead:
      return kRead;
    case Access::kRun:
      return kRead | LANDLOCK_ACCESS_FS_EXECUTE;
    case Access::kWrite:
      return kRead | kOverwrite | kChangeFolder;
    case Access::kDevice:
      return kRead | kOverwrite | kDeviceIoctl;
    case Access::kConnect:
      return kRead | kOverwrite | kResolveUnix;
  }
  return 0;
}

/// The child's own descriptors are copied onto the low numbers before it is confined.
OsHandle out_of_the_way(const OsHandle& fd) {
  OsHandle copy(fcntl(fd.get(), F_DUPFD_CLOEXEC, 32));
  if (!copy) {
    throw_errno("cannot prepare the sandbox");
  }
  return copy;
}

int send_descriptor(int socket, int fd) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof fd)> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof fd);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  return sendmsg(socket, &message, MSG_DONTWAIT) < 0 ? errno : 0;
}

}  // namespace

int landlock_abi() {
  return std::max(
      0, static_cast<int>(syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION)));
}

Ruleset::Ruleset(int abi, const std::vector<Grant>& grants)
    : handled_(handled_rights(abi)), keeper_(io::make_socket_pair()) {
  const RulesetAttributes attributes{handled_, abi >= kAbiTcp ? kBindAndConnectTcp : 0,
                                     abi >= kAbiScopes ? kScopeAbstractSocketsAndSignals : 0};
  const OsHandle ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0)));
  if (!ruleset) {
    throw_errno("cannot create the sandbox's Landlock rules");
  }
  ruleset_ = out_of_the_way(ruleset);
  keeper_.write = out_of_the_way(keeper_.write);

  for (const Grant& grant : grants) {
    OsHandle fd(open(grant.path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat status {};
    if (!fd && (errno == ENOENT || errno == EACCES)) {
      continue;
    }
    if (!fd || fstat(fd.get(), &status) != 0) {
      throw_errno("cannot open {} for the sandbox", grant.path.string());
    }
    const std::uint64_t folders_only =
        S_ISDIR(status.st_mode) ? 0 : LANDLOCK_ACCESS_FS_READ_DIR | kChangeFolder;
    if (const int code = add_rule(fd.get(), rights_of(grant.access) & ~folders_only)) {
      throw SystemError(code, fmt::format("cannot allow {} in the sandbox", grant.path.string()));
    }
    if (grant.path.native().starts_with("/proc/")) {
      kept_open_.push_back(std::move(fd));
    }
  }
}

int Ruleset::add_rule(int fd, std::uint64_t rights) const {
  const landlock_path_beneath_attr rule{rights & handled_, fd};
  return rule.allowed_access == 0 ||
                 syscall(SYS_landlock_add_rule, ruleset_.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0
             ? 0
             : errno;
}

int Ruleset::allow_own(const char* path, std::uint64_t rights) const {
  const OsHandle fd(open(path, O_PATH | O_CLOEXEC));
  if (!fd) {
    return errno == ENOENT ? 0 : errno;
  }
  const int code = add_rule(fd.get(), rights);
  return code != 0 ? code : send_descriptor(keeper_.write.get(), fd.get());
}

int Ruleset::enforce() const {
  if (const int code = allow_own("/proc/self", kRead)) {
    return code;
  }
  // CUDA names its threads through task/TID/comm, and fails with error 304 if it cannot.
  if (const int code = allow_own("/proc/self/task", kOverwrite)) {
    return code;
  }
  return syscall(SYS_landlock_restrict_self, ruleset_.get(), 0) == 0 ? 0 : errno;
}

}  // namespace pleat::sandbox
