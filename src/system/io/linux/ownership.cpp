#include "pleat/system/io/ownership.h"

#include <array>

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pleat/base/error.h"

namespace pleat::io {

void copy_owner(const fs::path& from, const fs::path& to) {
  struct stat status {};
  if (stat(from.c_str(), &status) == 0 && lchown(to.c_str(), status.st_uid, status.st_gid) != 0) {
    [[maybe_unused]] const int refused = lchown(to.c_str(), static_cast<uid_t>(-1), status.st_gid);
  }
}

bool is_public(const fs::path& file) {
  struct stat status {};
  return stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & S_IROTH) != 0;
}

bool make_private(const fs::path& file) {
  return chmod(file.c_str(), 0600) == 0;
}

bool belongs_to_root(const fs::path& file) {
  struct stat status {};
  return stat(file.c_str(), &status) == 0 && status.st_uid == 0;
}

bool is_held_by_root(const fs::path& file) {
  return belongs_to_root(file) && access(file.c_str(), W_OK) != 0 && errno == EACCES;
}

void become_owner_of(const fs::path& file) {
  struct stat status {};
  if (geteuid() != 0 || stat(file.c_str(), &status) != 0 || status.st_uid == 0) {
    return;
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is no other thread.
  const passwd* user = getpwuid(status.st_uid);
  const gid_t group = user != nullptr ? user->pw_gid : status.st_gid;
  if ((user != nullptr ? initgroups(user->pw_name, group) : setgroups(0, nullptr)) != 0 ||
      setgid(group) != 0 || setuid(status.st_uid) != 0) {
    throw_errno("cannot act as user {}, who owns {}", status.st_uid, file.string());
  }
}

void write_as_owner_of(const fs::path& file) {
  if (geteuid() != 0) {
    return;
  }
  prctl(PR_SET_KEEPCAPS, 1);
  become_owner_of(file);
  prctl(PR_SET_KEEPCAPS, 0);
  if (geteuid() == 0) {
    return;
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  const std::uint32_t kept = sets[0].permitted & (CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_FOWNER) |
                                                  CAP_TO_MASK(CAP_NET_BIND_SERVICE));
  sets = {{{.effective = kept, .permitted = kept}}};
  if (syscall(SYS_capset, &header, sets.data()) != 0) {
    throw_errno("cannot act as the user who owns {}", file.string());
  }
}

}  // namespace pleat::io
