#include "pleat/system/io/this_process.h"

#include <array>
#include <climits>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "pleat/base/error.h"

namespace pleat::io {

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (char* equals = std::strchr(*entry, '=')) {
      environment.emplace(std::string(*entry, equals), equals + 1);
    }
  }
  return environment;
}

int process_id() {
  return getpid();
}

std::filesystem::path own_executable() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

std::filesystem::path same_program() {
  return "/proc/self/exe";
}

void set_variable(const std::string& name, const std::string& value) {
  setenv(name.c_str(), value.c_str(), 1);
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

int allowed_cpus() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void survive_failed_writes() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void outlive_terminal() {
  std::signal(SIGHUP, SIG_IGN);
}

void forgo_crash_dumps() {
  const rlimit no_dumps{0, 0};
  setrlimit(RLIMIT_CORE, &no_dumps);
}

std::FILE* reserve_standard_output() {
  std::FILE* stream = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "w");
  return stream != nullptr && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0 ? stream : nullptr;
}

std::uint64_t raise_open_file_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

void trim_heap() {
  malloc_trim(0);
}

MemoryFile::MemoryFile() : fd_(memfd_create("pleat", MFD_CLOEXEC)) {
  if (!fd_) {
    throw_errno("cannot make a file in memory");
  }
  path_ = fmt::format("/proc/self/fd/{}", fd_.get());
}

MemoryFile::~MemoryFile() = default;

}  // namespace pleat::io
