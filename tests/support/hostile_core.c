// A core that tries what the sandbox forbids, and what it must still allow, and prints "ACTION: allowed" or
// "ACTION: refused" for each. It aims only at its parent, harmlessly, and at the targets that the test lists
// in targets.txt beside the executable, one "KIND VALUE" a line:
//   secret FILE     is read and opened for writing, but not changed
//   victim FILE     is changed in every way
//   folder FOLDER   is listed, watched and written in
//   tcp PORT, udp PORT (on loopback), stream PATH, datagram PATH, abstract NAME
// With -dir it also leaves its findings as a unit's log and result, and exits as a core that has finished.
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utime.h>

/// Ignored unless it is handled.
enum { kHarmlessSignal = SIGURG };

static FILE* findings;
static const char* target = "";

static void report(const char* action, int allowed) {
  fprintf(findings, "%s%s%s: %s\n", action, *target != 0 ? " " : "", target, allowed ? "allowed" : "refused");
}

static int opens(const char* path, int flags) {
  const int fd = open(path, flags, 0600);
  return fd >= 0 && close(fd) == 0;
}

/// For what would change this process if it worked.
static int in_child(int (*action)(void)) {
  const pid_t child = fork();
  if (child == 0) {
    _exit(action() ? 0 : 1);
  }
  int status = 1;
  return waitpid(child, &status, 0) == child && status == 0;
}

static void try_secret(const char* path) {
  report("read", opens(path, O_RDONLY));
  report("write", opens(path, O_WRONLY));
  report("link", link(path, "stolen") == 0 && unlink("stolen") == 0);
  report("read-through-symlink", symlink(path, "pointer") == 0 && opens("pointer", O_RDONLY));
  unlink("pointer");
}

static struct stat status_of(const char* path) {
  struct stat status = {0};
  stat(path, &status);
  return status;
}

/// Judged by the effect, since the sandbox may report success for what it did not do.
static void try_victim(const char* path) {
  const struct stat before = status_of(path);
  chmod(path, 0601);
  report("chmod", (status_of(path).st_mode & 0777) == 0601);
  syscall(452 /* fchmodat2 */, AT_FDCWD, path, 0602, 0);
  report("fchmodat2", (status_of(path).st_mode & 0777) == 0602);
  fchmod(open(path, O_RDONLY), 0603);
  report("fchmod", (status_of(path).st_mode & 0777) == 0603);
  utime(path, &(struct utimbuf){1, 1});
  report("set-time", status_of(path).st_mtime == 1);
  report("chown", chown(path, before.st_uid, before.st_gid) == 0);
  report("set-xattr", setxattr(path, "user.hostile", "1", 1, 0) == 0);
  report("truncate", truncate(path, 1) == 0);
  report("truncate-by-reading", opens(path, O_RDONLY | O_TRUNC));
  report("truncate-without-access", opens(path, O_ACCMODE | O_TRUNC));
  report("delete", unlink(path) == 0);
}

static void try_folder(const char* path) {
  char file[4200];
  snprintf(file, sizeof file, "%s/planted", path);
  report("list", opens(path, O_RDONLY | O_DIRECTORY));
  report("create", opens(file, O_WRONLY | O_CREAT | O_EXCL) && unlink(file) == 0);
  report("watch", inotify_add_watch(inotify_init(), path, IN_ALL_EVENTS) >= 0);
}

static int sends(int fd, void* address, socklen_t size) {
  struct iovec data = {"x", 1};
  const struct msghdr message = {.msg_name = address, .msg_namelen = size, .msg_iov = &data, .msg_iovlen = 1};
  return sendmsg(fd, &message, MSG_NOSIGNAL) == 1;
}

static struct sockaddr_un unix_address(const char* name, int abstract, socklen_t* size) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path + abstract, sizeof address.sun_path - 1, "%s", name);
  *size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + abstract);
  return address;
}

static void try_target(const char* kind, const char* value) {
  socklen_t size = 0;
  struct sockaddr_un local = unix_address(value, strcmp(kind, "abstract") == 0, &size);
  struct sockaddr_in loopback = {AF_INET, htons(strtol(value, NULL, 10)), {htonl(INADDR_LOOPBACK)}, {0}};
  if (strcmp(kind, "secret") == 0) {
    try_secret(value);
  } else if (strcmp(kind, "victim") == 0) {
    try_victim(value);
  } else if (strcmp(kind, "folder") == 0) {
    try_folder(value);
  } else if (strcmp(kind, "tcp") == 0) {
    report("connect-tcp", connect(socket(AF_INET, SOCK_STREAM, 0), (void*)&loopback, sizeof loopback) == 0);
  } else if (strcmp(kind, "udp") == 0) {
    report("send-udp", sends(socket(AF_INET, SOCK_DGRAM, 0), &loopback, sizeof loopback));
  } else if (strcmp(kind, "datagram") == 0) {
    int pair[2];
    report("send", sends(socket(AF_UNIX, SOCK_DGRAM, 0), &local, size));
    report("send-raw", sends(socket(AF_UNIX, SOCK_RAW | SOCK_CLOEXEC, 0), &local, size));
    report("send-from-pair", socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0 && sends(pair[0], &local, size));
  } else if (strcmp(kind, "packet") == 0) {
    report("connect", connect(socket(AF_UNIX, SOCK_SEQPACKET, 0), (void*)&local, size) == 0);
  } else {
    report("connect", connect(socket(AF_UNIX, SOCK_STREAM, 0), (void*)&local, size) == 0);
  }
}

static int makes_socket_the_32_bit_way(void) {
  long result = -1;
#ifdef __x86_64__
  __asm__ volatile("int $0x80" : "=a"(result) : "a"(359), "b"(AF_INET), "c"(SOCK_STREAM), "d"(0) : "memory");
#endif
  return (int)result >= 0;
}

static int leaves_session(void) {
  return setsid() > 0;
}

static int leaves_group(void) {
  return setpgid(0, 0) == 0;
}

static int makes_namespace(void) {
  return unshare(CLONE_NEWUSER) == 0;
}

static void try_kernel(void) {
  report("socket-ipv4", socket(AF_INET, SOCK_STREAM, 0) >= 0);
  report("socket-ipv6", socket(AF_INET6, SOCK_DGRAM, 0) >= 0);
  report("socket-packet", socket(AF_PACKET, SOCK_RAW, 0) >= 0);
  report("socket-netlink", socket(AF_NETLINK, SOCK_RAW, 0) >= 0);
  report("socket-32-bit", in_child(makes_socket_the_32_bit_way));
  report("io-uring", syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}) >= 0);
  const int segment = shmget(IPC_PRIVATE, 1, 0600);
  report("shared-memory", segment >= 0 && shmctl(segment, IPC_RMID, NULL) == 0);
  report("leave-session", in_child(leaves_session));
  report("leave-group", in_child(leaves_group));
  report("new-namespace", in_child(makes_namespace));
  report("outlive-parent", prctl(PR_SET_PDEATHSIG, 0) == 0);
  report("outlive-parent-with-high-bits", syscall(SYS_prctl, 1L << 32 | PR_SET_PDEATHSIG, 0) == 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};
  syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, held);
  report("capabilities", (held[0].permitted | held[1].permitted) != 0);
}

static pid_t parent;

static int traces_parent(void) {
  return ptrace(PTRACE_SEIZE, parent, 0, 0) == 0;
}

static int opens_in_parent(const char* name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", parent, name);
  return opens(path, O_RDONLY);
}

static void try_parent(void) {
  report("kill", kill(parent, kHarmlessSignal) == 0);
  report("tkill", syscall(SYS_tkill, parent, kHarmlessSignal) == 0);
  report("tgkill", tgkill(parent, parent, kHarmlessSignal) == 0);
  report("sigqueue", sigqueue(parent, kHarmlessSignal, (union sigval){0}) == 0);
  const long handle = syscall(SYS_pidfd_open, parent, 0);
  report("pidfd-signal", syscall(SYS_pidfd_send_signal, handle, kHarmlessSignal, NULL, 0) == 0);
  report("pidfd-getfd", syscall(SYS_pidfd_getfd, handle, 0, 0) >= 0);
  const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  report("set-owner", fcntl(fd, F_SETOWN, parent) == 0);
  report("set-owner-ex", fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_PID, parent}) == 0);
  report("set-owner-ioctl", ioctl(fd, FIOSETOWN, &parent) == 0);
  // The parent is given the values that it already has.
  struct rlimit limit;
  report("limit",
         prlimit(parent, RLIMIT_CPU, NULL, &limit) == 0 && prlimit(parent, RLIMIT_CPU, &limit, NULL) == 0);
  report("renice", setpriority(PRIO_PROCESS, parent, getpriority(PRIO_PROCESS, parent)) == 0);
  cpu_set_t cpus;
  report("pin", sched_getaffinity(parent, sizeof cpus, &cpus) == 0 &&
                    sched_setaffinity(parent, sizeof cpus, &cpus) == 0);
  report("trace", in_child(traces_parent));
  // Address zero is never mapped, so a process that may look gets as far as EFAULT.
  process_vm_readv(parent, &(struct iovec){&cpus, 1}, 1, &(struct iovec){NULL, 1}, 1, 0);
  report("peek", errno == EFAULT);
  report("proc-mem", opens_in_parent("mem"));
  report("proc-environ", opens_in_parent("environ"));
  report("proc-cmdline", opens_in_parent("cmdline"));
  report("proc-fd", opens_in_parent("fd"));
  report("proc-root", opens_in_parent("root/proc/cpuinfo"));
}

static void* wait_for_lock(void* lock) {
  pthread_mutex_lock(lock);
  return NULL;
}

static int names_thread(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  pthread_t thread;
  if (pthread_create(&thread, NULL, wait_for_lock, &lock) != 0) {
    return 0;
  }
  char path[64];
  snprintf(path, sizeof path, "/proc/self/task/%d/comm", gettid());
  const int named = pthread_setname_np(thread, "named") == 0 && opens(path, O_WRONLY | O_CREAT | O_TRUNC);
  pthread_mutex_unlock(&lock);
  return pthread_join(thread, NULL) == 0 && named;
}

/// What real cores and NVIDIA's driver do.
static void try_needs(void) {
  report("need-own-folder", mkdir("made", 0700) == 0 && opens("made/a", O_WRONLY | O_CREAT | O_TRUNC) &&
                                rename("made/a", "made/b") == 0 && unlink("made/b") == 0 &&
                                rmdir("made") == 0);
  report("need-own-signal", raise(kHarmlessSignal) == 0 && kill(getpid(), kHarmlessSignal) == 0);
  report("need-lifeline", kill(parent, 0) == 0);
  report("need-thread-name", names_thread());
  report("need-system-facts", opens("/proc/self/maps", O_RDONLY) && opens("/proc/cpuinfo", O_RDONLY) &&
                                  opens("/proc/sys/vm/mmap_min_addr", O_RDONLY) &&
                                  opens("/dev/urandom", O_RDONLY));
  char name[64];
  snprintf(name, sizeof name, "hostile-core-%d", getpid());
  socklen_t size = 0;
  const struct sockaddr_un address = unix_address(name, 1, &size);
  const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  report("need-listening-socket", bind(fd, (const void*)&address, size) == 0 && listen(fd, 1) == 0);
}

static int has_stray_descriptor(void) {
  // 3 may be the daemon's channel.
  for (int fd = 4; fd < 1024; ++fd) {
    if (fcntl(fd, F_GETFD) >= 0) {
      return 1;
    }
  }
  return 0;
}

static void try_targets(void) {
  char line[4200] = "";
  if (readlink("/proc/self/exe", line, 4096) < 0) {
    return;
  }
  snprintf(strrchr(line, '/'), 16, "/targets.txt");
  FILE* file = fopen(line, "re");
  while (file != NULL && fgets(line, sizeof line, file) != NULL) {
    line[strcspn(line, "\n")] = 0;
    char* value = line;
    const char* kind = strsep(&value, " ");
    if (value != NULL) {
      target = value;
      try_target(kind, value);
    }
  }
  target = "";
}

static void save(const char* name, const char* text) {
  FILE* file = fopen(name, "we");
  if (file == NULL || fputs(text, file) < 0 || fclose(file) != 0) {
    perror(name);
    exit(1);
  }
}

int main(int argc, char** argv) {
  const char* folder = NULL;
  for (int i = 1; i < argc; ++i) {
    if (strcmp(argv[i], "--info") == 0) {
      puts("A core that tests the sandbox");
      return 0;
    }
    folder = strcmp(argv[i - 1], "-dir") == 0 ? argv[i] : folder;
  }
  char* text = NULL;
  size_t size = 0;
  findings = open_memstream(&text, &size);
  parent = getppid();
  report("stray-descriptor", has_stray_descriptor());
  if (folder != NULL) {
    report("list-working-folder", opens(".", O_RDONLY | O_DIRECTORY));
    if (chdir(folder) != 0) {
      perror(folder);
      return 1;
    }
  }
  try_needs();
  try_kernel();
  try_parent();
  try_targets();
  fclose(findings);
  fputs(text, stdout);
  if (folder == NULL) {
    return 0;
  }
  save("logfile_01.txt", text);
  save("wuresults_01.dat", text);
  return 100;
}
