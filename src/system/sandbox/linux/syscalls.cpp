// GPU drivers are closed and change, so calls are allowed unless listed here. A refused call returns an error
// and never kills, because drivers try things that they can do without.
#include "syscalls.h"

#include <csignal>
#include <memory>

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/fsverity.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

#include "ruleset.h"

namespace pleat::sandbox {
namespace {

/// Stands for the core's process id, which is filled in after the fork. No real id is so large.
constexpr std::uint32_t kOwnPid = 0x7e1f7e1f;
/// As an error number: the call does nothing and reports success.
constexpr int kPretend = 0;

/// The kernel ignores the upper half of an int argument, so a rule that refuses one value must too.
scmp_arg_cmp has_bits(unsigned argument, std::uint32_t mask, std::uint32_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}

scmp_arg_cmp is(unsigned argument, std::uint32_t value) {
  return has_bits(argument, ~0U, value);
}

scmp_arg_cmp is_not(unsigned argument, std::uint32_t value) {
  return {argument, SCMP_CMP_NE, value, 0};
}

class Rules {
 public:
  Rules() {
    check(context_ ? 0 : -ENOMEM);
    // The 32-bit entry points have other numbers, and would pass every rule.
    check(seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)));
    // Drivers talk to the card through ioctl, so it is judged first.
    check(seccomp_syscall_priority(context_.get(), SCMP_SYS(ioctl), 255));
  }

  void refuse(int call, int error, std::initializer_list<scmp_arg_cmp> when = {}) {
    check(seccomp_rule_add_array(context_.get(), SCMP_ACT_ERRNO(error), call, when.size(), when.begin()));
  }

  /// `names` are separated by spaces.
  void refuse(std::string_view names, int error, std::initializer_list<scmp_arg_cmp> when = {}) {
    for (const std::string& name : split(names)) {
      refuse(seccomp_syscall_resolve_name(name.c_str()), error, when);
    }
  }

  std::vector<sock_filter> compile() const {
    const OsHandle file(memfd_create("seccomp", MFD_CLOEXEC));
    check(file ? seccomp_export_bpf(context_.get(), file.get()) : -errno);
    std::vector<sock_filter> program(BPF_MAXINSNS);
    const ssize_t size = pread(file.get(), program.data(), program.size() * sizeof(sock_filter), 0);
    check(size > 0 ? 0 : -EIO);
    program.resize(size / sizeof(sock_filter));
    program.shrink_to_fit();
    return program;
  }

 private:
  static void check(int result) {
    if (result < 0) {
      throw SystemError(-result, "cannot build the sandbox's seccomp filter");
    }
  }

  std::unique_ptr<void, decltype(&seccomp_release)> context_{seccomp_init(SCMP_ACT_ALLOW), seccomp_release};
};

/// NVIDIA's driver listens on a Unix socket and looks for its daemons, so such sockets can be made, but they
/// reach nobody. Datagram sockets are refused because sendmsg carries its address where a filter cannot see
/// it.
void refuse_communication(Rules& rules, const Policy& policy) {
  constexpr std::uint32_t kTypeMask = 0xf;
  rules.refuse("socket socketpair", EACCES, {is_not(0, AF_UNIX)});
  rules.refuse("socket socketpair", EACCES, {has_bits(1, kTypeMask, SOCK_DGRAM)});
  rules.refuse("socket socketpair", EACCES, {has_bits(1, kTypeMask, SOCK_RAW)});
  rules.refuse("accept accept4", EACCES);
  if (policy.mps_directory.empty()) {
    // What the driver sees when its daemons are not running.
    rules.refuse("connect", ENOENT);
    rules.refuse("shmget shmat shmctl semget semop semtimedop semctl", EACCES);
  } else {
    // MPS uses packet sockets. The buses, displays and agents that a core must not reach use streams.
    rules.refuse("socket", EACCES, {has_bits(1, kTypeMask, SOCK_STREAM)});
  }
  rules.refuse("msgget msgsnd msgrcv msgctl mq_open mq_unlink add_key keyctl request_key", EACCES);
}

void refuse_reaching_processes(Rules& rules, int abi) {
  const auto daemon = static_cast<std::uint32_t>(getpid());
  // Cores test their lifeline this way. The answer is true, since a core dies with the daemon.
  rules.refuse("kill", kPretend, {is(0, daemon), is(1, 0)});
  if (abi < kAbiScopes) {
    rules.refuse("kill", EPERM, {is_not(0, kOwnPid), is_not(1, 0)});
    rules.refuse("tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", EPERM, {is_not(0, kOwnPid)});
  }
  if (abi == 0) {
    rules.refuse("ptrace process_vm_readv process_vm_writev", EPERM);
  }
  rules.refuse("pidfd_send_signal pidfd_getfd process_madvise ioprio_set", EPERM);
  for (const int command : {F_SETOWN, F_SETOWN_EX, F_SETLEASE}) {
    rules.refuse("fcntl", EPERM, {is(1, command)});
  }
  for (const int request : {FIOSETOWN, SIOCSPGRP, TIOCSTI, TIOCLINUX, TIOCSPGRP}) {
    rules.refuse("ioctl", EPERM, {is(1, request)});
  }
  rules.refuse("prlimit64", EPERM, {is_not(0, 0), is_not(2, 0)});
  // These name the core's own threads by id too, so only the daemon's id can be singled out.
  rules.refuse("sched_setaffinity sched_setscheduler sched_setparam sched_setattr", EPERM, {is(0, daemon)});
  rules.refuse("setpriority", EPERM, {is(1, daemon)});
  rules.refuse("setpriority", EPERM, {is_not(0, PRIO_PROCESS)});
}

void refuse_escaping_supervision(Rules& rules) {
  rules.refuse("setsid setpgid unshare setns", EPERM);
  rules.refuse("prctl", EPERM, {is(0, PR_SET_PDEATHSIG), is_not(1, SIGKILL)});
  for (const std::uint32_t flag : {CLONE_NEWUSER, CLONE_PARENT}) {
    rules.refuse("clone", EPERM, {has_bits(0, flag, flag)});
  }
}

/// Landlock does not guard a file's attributes, and a filter cannot tell whose file is meant. Linkers and
/// caches set modes and times on their own files and stop at an error, so those calls are told that they
/// worked.
void refuse_changing_attributes(Rules& rules, int abi) {
  rules.refuse("chmod fchmod fchmodat utime utimes futimesat utimensat", kPretend);
  rules.refuse("chown fchown lchown fchownat", EPERM);
  rules.refuse("setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", ENOTSUP);
  for (const std::uint32_t request :
       {FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR, FS_IOC_SETVERSION, FS_IOC_ENABLE_VERITY}) {
    rules.refuse("ioctl", EPERM, {is(1, request)});
  }
  rules.refuse("inotify_add_watch fanotify_init", EACCES);
  if (abi > 0 && abi < kAbiTruncate) {
    rules.refuse("truncate", EACCES);
    // O_TRUNC works even on a file that is not opened for writing.
    for (const std::uint32_t mode : {O_RDONLY, O_ACCMODE}) {
      rules.refuse("open", EACCES, {has_bits(1, O_ACCMODE | O_TRUNC, mode | O_TRUNC)});
      rules.refuse("openat", EACCES, {has_bits(2, O_ACCMODE | O_TRUNC, mode | O_TRUNC)});
    }
  }
}

/// Calls that do the work of others out of a filter's sight, and those newer than these rules. Libraries fall
/// back as they do on an old kernel.
void refuse_the_unseen(Rules& rules) {
  constexpr int kFirstUnreviewed = 451;
  constexpr int kLastPossible = 511;
  rules.refuse("io_uring_setup io_uring_enter io_uring_register clone3 openat2", ENOSYS);
  rules.refuse("bpf perf_event_open userfaultfd syslog open_by_handle_at", EPERM);
  for (int call = kFirstUnreviewed; call <= kLastPossible; ++call) {
    rules.refuse(call, ENOSYS);
  }
}

}  // namespace

bool seccomp_available() {
  // A kernel that has filters gets as far as reading the program.
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, nullptr, 0, 0) != 0 && errno == EFAULT;
}

SyscallFilter::SyscallFilter(int landlock_abi, const Policy& policy) {
  Rules rules;
  refuse_communication(rules, policy);
  refuse_reaching_processes(rules, landlock_abi);
  refuse_escaping_supervision(rules);
  refuse_changing_attributes(rules, landlock_abi);
  refuse_the_unseen(rules);
  program_ = rules.compile();
}

int SyscallFilter::enforce() {
  for (sock_filter& instruction : program_) {
    if (instruction.k == kOwnPid) {
      instruction.k = getpid();
    }
  }
  const sock_fprog program{static_cast<unsigned short>(program_.size()), program_.data()};
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) == 0 ? 0 : errno;
}

}  // namespace pleat::sandbox
