#include "pleat/system/io/process.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <map>
#include <thread>

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/system/io/confinement.h"

namespace pleat::io {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxCapturedBytes = 1 << 20;
/// Above every descriptor that a child is given, so that copying one into place cannot overwrite another.
constexpr int kFirstSpareDescriptor = 32;
constexpr int kChannelDescriptor = 3;
constexpr int kSignalCodeBase = 128;

/// The null-terminated array that exec takes.
class CStrings {
 public:
  explicit CStrings(std::vector<std::string> strings) : strings_(std::move(strings)) {
    for (std::string& text : strings_) {
      pointers_.push_back(text.data());
    }
    pointers_.push_back(nullptr);
  }

  char* const* get() const { return pointers_.data(); }

 private:
  std::vector<std::string> strings_;
  std::vector<char*> pointers_;
};

OsHandle spare_copy(int fd) {
  OsHandle copy(fcntl(fd, F_DUPFD_CLOEXEC, kFirstSpareDescriptor));
  if (!copy) {
    throw_errno("cannot prepare a child's descriptors");
  }
  return copy;
}

void close_all_on_exec() {
  if (close_range(3, ~0U, CLOSE_RANGE_CLOEXEC) != 0) {
    // Kernels before 5.11.
    const long count = std::min(sysconf(_SC_OPEN_MAX), 65536L);
    for (int fd = 3; fd < count; ++fd) {
      fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
  }
}

/// Runs between fork and exec. Returns 0 or an errno.
int prepare_child(const ProcessSpec& spec, const std::map<int, OsHandle>& descriptors, pid_t parent) {
  for (int number = 1; number < NSIG; ++number) {
    std::signal(number, SIG_DFL);
  }
  const int when_orphaned = spec.orphan == Orphan::kKilled        ? SIGKILL
                            : spec.orphan == Orphan::kAskedToStop ? SIGTERM
                                                                  : 0;
  if (setpgid(0, 0) != 0 || prctl(PR_SET_PDEATHSIG, when_orphaned) != 0) {
    return errno;
  }
  if (getppid() != parent) {
    return ESRCH;
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  close_all_on_exec();
  for (const auto& [number, source] : descriptors) {
    if (dup2(source.get(), number) < 0) {
      return errno;
    }
  }
  if (!spec.working_directory.empty() && chdir(spec.working_directory.c_str()) != 0) {
    return errno;
  }
  if (spec.priority != Priority::kNormal) {
    setpriority(PRIO_PROCESS, 0, 19);
  }
  if (spec.priority == Priority::kIdle) {
    const sched_param idle{};
    sched_setscheduler(0, SCHED_IDLE, &idle);
  }
  return spec.confinement ? spec.confinement->enforce() : 0;
}

ExitStatus ended_by(int signal) {
  const bool asked = signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
  return {kSignalCodeBase + signal, signal == SIGKILL ? ExitCause::kKilled
                                    : asked           ? ExitCause::kEndedFromOutside
                                                      : ExitCause::kCrashed};
}

/// Once the child has been waited for, its number may be a stranger's.
void signal_group(int pid, const std::optional<ExitStatus>& status, int number) {
  if (!status) {
    kill(-pid, number);
  }
}

/// Returns false at the end of the pipe.
bool drain(int fd, std::string& text) {
  std::array<char, 16 << 10> buffer{};
  const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()));
  if (count > 0) {
    text.append(buffer.data(), std::min<std::size_t>(count, kMaxCapturedBytes - text.size()));
  }
  return count > 0;
}

}  // namespace

std::string ExitStatus::name() const {
  return cause == ExitCause::kExited ? fmt::format("exit code {}", code)
                                     : fmt::format("signal {}", code - kSignalCodeBase);
}

std::string ExitStatus::describe() const {
  if (cause == ExitCause::kExited) {
    return name();
  }
  const char* meaning = sigdescr_np(code - kSignalCodeBase);
  return fmt::format("{} ({})", name(), meaning != nullptr ? meaning : "unnamed");
}

Process::Process(const ProcessSpec& spec) : confinement_(spec.confinement) {
  std::vector<std::string> words{spec.program.string()};
  words.insert(words.end(), spec.arguments.begin(), spec.arguments.end());
  const CStrings arguments(std::move(words));

  const OsHandle null(open("/dev/null", O_RDWR | O_CLOEXEC));
  std::map<int, OsHandle> descriptors;
  for (const auto& [number, source] : {std::pair(0, spec.input), {1, spec.output}, {2, spec.errors}}) {
    descriptors[number] = spare_copy(source != nullptr ? source->get() : null.get());
  }
  Environment given = spec.environment;
  if (spec.channel != nullptr) {
    descriptors[kChannelDescriptor] = spare_copy(spec.channel->get());
    given[spec.channel_variable] = std::to_string(kChannelDescriptor);
  }
  std::vector<std::string> variables;
  variables.reserve(given.size());
  for (const auto& [name, value] : given) {
    variables.push_back(fmt::format("{}={}", name, value));
  }
  const CStrings environment(std::move(variables));
  Pipe failure = make_pipe();
  failure.write = spare_copy(failure.write.get());

  // No handler of ours may run in the child, so signals are blocked until it has reset them.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t parent = getpid();
  pid_ = fork();
  int code = errno;
  if (pid_ == 0) {
    code = prepare_child(spec, descriptors, parent);
    if (code == 0) {
      execve(spec.program.c_str(), arguments.get(), environment.get());
      code = errno;
    }
    std::ignore = write(failure.write.get(), &code, sizeof code);
    _exit(127);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  failure.write = {};
  if (pid_ > 0) {
    if (TEMP_FAILURE_RETRY(read(failure.read.get(), &code, sizeof code)) <= 0) {
      return;
    }
    wait();
  }
  throw SystemError(code, "cannot start " + spec.program.string());
}

Process::~Process() {
  kill();
  // A process that is stuck inside a driver ignores even SIGKILL, and must not hold its parent.
  wait(2s);
}

void Process::ask_to_stop() {
  signal_group(pid_, status_, SIGINT);
}

void Process::kill() {
  signal_group(pid_, status_, SIGKILL);
}

void Process::set_suspended(bool suspended) {
  signal_group(pid_, status_, suspended ? SIGSTOP : SIGCONT);
}

std::optional<ExitStatus> Process::reap(int patience) {
  siginfo_t info{};
  // The child stays a zombie for now, so that its group's id cannot pass to a stranger before the group is
  // killed.
  if (!status_ && TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &info, WEXITED | WNOWAIT | patience)) == 0 &&
      info.si_pid != 0) {
    kill();
    waitpid(pid_, nullptr, 0);
    status_ = info.si_code == CLD_EXITED ? ExitStatus{.code = info.si_status} : ended_by(info.si_status);
  }
  return status_;
}

std::optional<ExitStatus> Process::wait(Duration timeout) {
  const MonoTime deadline = mono_now() + timeout;
  for (Duration pause = 1ms; !reap(WNOHANG) && mono_now() < deadline;
       pause = std::min<Duration>(pause * 2, 50ms)) {
    std::this_thread::sleep_for(pause);
  }
  return status_;
}

ExitStatus Process::wait() {
  if (!reap(0)) {
    throw_errno("cannot wait for process {}", pid_);
  }
  return *status_;
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw_errno("cannot make a pipe");
  }
  return {OsHandle(ends[0]), OsHandle(ends[1])};
}

Pipe make_socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_errno("cannot make a socket pair");
  }
  return {OsHandle(ends[0]), OsHandle(ends[1])};
}

Captured run_captured(ProcessSpec spec, Duration timeout) {
  const MonoTime deadline = mono_now() + timeout;
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  spec.output = &output.write;
  spec.errors = &errors.write;
  Process process(spec);
  output.write = {};
  errors.write = {};

  Captured captured;
  std::array<pollfd, 2> pipes{{{output.read.get(), POLLIN, 0}, {errors.read.get(), POLLIN, 0}}};
  while ((pipes[0].fd >= 0 || pipes[1].fd >= 0) && mono_now() < deadline) {
    // A process that the child left behind can hold the pipes open, so the child is looked at too.
    if (poll(pipes.data(), pipes.size(), 100) == 0 && process.wait(0ms)) {
      break;
    }
    for (pollfd& pipe : pipes) {
      if (pipe.revents != 0 && !drain(pipe.fd, &pipe == pipes.data() ? captured.output : captured.errors)) {
        pipe.fd = -1;
      }
    }
  }
  captured.status = process.wait(deadline - mono_now());
  return captured;
}

std::optional<fs::path> find_program(const std::string& name) {
  const char* path = std::getenv("PATH");
  for (const std::string& folder : split(path != nullptr ? path : "/usr/bin", ":")) {
    if (fs::path program = fs::path(folder) / name; access(program.c_str(), X_OK) == 0) {
      return program;
    }
  }
  return std::nullopt;
}

/// A process's descriptor becomes readable when it ends, and the read then fails.
OsHandle watch_process(int pid) {
  OsHandle process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!process) {
    throw_errno("cannot watch process {}", pid);
  }
  return process;
}

}  // namespace pleat::io
