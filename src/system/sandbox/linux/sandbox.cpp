#include "pleat/system/sandbox/sandbox.h"

#include <array>
#include <memory>

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pleat/system/io/confinement.h"

#include "ruleset.h"
#include "syscalls.h"

namespace pleat::sandbox {
namespace {

/// With no new privileges, not even root gets its capabilities back from exec.
int drop_privileges() {
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
    return errno;
  }
  // Ends at the last capability, or at once for a user who has none to drop.
  for (long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; ++capability) {
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  return syscall(SYS_capset, &header, none.data()) == 0 ? 0 : errno;
}

}  // namespace

std::string Support::describe() const {
  if (sufficient()) {
    return fmt::format("cores are confined by Landlock (ABI {}) and seccomp", landlock_abi);
  }
  if (seccomp) {
    return "this kernel offers no Landlock, so a core could read and change every file that Pleat can, the "
           "passkey and the client key included";
  }
  if (landlock_abi > 0) {
    return "this kernel offers no seccomp, so a core could reach the network, the control socket and other "
           "processes";
  }
  return "this kernel offers neither Landlock nor seccomp, so a core could do all that Pleat's user can";
}

std::string Support::fix() const {
  if (sufficient()) {
    return "";
  }
  return fmt::format("{}. Until then cores run only if you accept the risk, by setting sandbox to partial",
                     landlock_abi == 0
                         ? "Use Linux 5.13 or newer with 'landlock' in its lsm= boot option; in a "
                           "container, allow the landlock system calls"
                         : "Use a kernel built with CONFIG_SECCOMP_FILTER");
}

Support sandbox_support() {
  return {landlock_abi(), seccomp_available()};
}

void add_folders(io::Environment& environment, const Folders& folders, const std::string& opencl_library) {
  std::string& libraries = environment["LD_LIBRARY_PATH"];
  libraries = folders.program.string() + (libraries.empty() ? "" : ":") + libraries;
  environment["HOME"] = environment["TMPDIR"] = folders.temporary;
  environment["XDG_CACHE_HOME"] = folders.cache;
  environment["OCL_ICD_VENDORS"] = folders.vendors / "";
  if (!opencl_library.empty()) {
    OutputFile(folders.vendors / "chosen.icd").write(opencl_library + "\n");
  }
}

void confine(io::ProcessSpec& spec, const Policy& policy, const Support& support) {
  std::shared_ptr<Ruleset> ruleset;
  if (support.landlock_abi > 0) {
    ruleset = std::make_shared<Ruleset>(support.landlock_abi, grants(policy, spec.environment));
  }
  const auto filter =
      support.seccomp ? std::make_shared<SyscallFilter>(support.landlock_abi, policy) : nullptr;
  spec.confinement = std::make_shared<io::Confinement>(io::Confinement{[ruleset, filter] {
    int code = drop_privileges();
    code = code != 0 || !ruleset ? code : ruleset->enforce();
    return code != 0 || !filter ? code : filter->enforce();
  }});
}

}  // namespace pleat::sandbox
