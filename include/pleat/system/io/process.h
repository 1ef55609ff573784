// Child processes.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/files.h"

namespace pleat::io {

using Environment = std::map<std::string, std::string>;

Environment current_environment();
/// The file that this process runs.
fs::path own_executable();

/// kLow is nice 19; kIdle also gives way at once to anything else that can run.
enum class Priority { kIdle, kLow, kNormal };

struct ProcessSpec {
  /// A path; PATH is not searched.
  fs::path program;
  std::vector<std::string> arguments;
  Environment environment = current_environment();
  /// Empty to stay in the parent's.
  fs::path working_directory;
  /// The child's descriptor, and the parent's that it is a copy of. No other is inherited; 0 to 2 default to
  /// /dev/null.
  std::map<int, int> descriptors;
  Priority priority = Priority::kNormal;
  /// Runs in the child just before the program, so it may only make system calls. Returns 0 or an errno.
  /// What it captures lives as long as the Process.
  std::function<int()> before_exec;
};

struct ExitStatus {
  int code = 0;
  /// The signal that killed the process, or 0.
  int signal = 0;

  bool success() const { return code == 0 && signal == 0; }
  /// "exit code 3", "signal 6 (Aborted)"
  std::string describe() const;
};

/// A child in its own process group. It never outlives this object, nor the thread that started it.
class Process {
 public:
  /// Throws a SystemError if the program cannot be started.
  explicit Process(const ProcessSpec& spec);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  int pid() const { return pid_; }
  /// Signals the whole group, unless the child has been waited for.
  void signal(int number);
  /// Nothing if it still runs after `timeout`. Once it has ended, whatever it left in its group is killed.
  std::optional<ExitStatus> wait(Duration timeout);
  ExitStatus wait();

 private:
  std::optional<ExitStatus> reap(int options);

  std::function<int()> before_exec_;
  int pid_ = 0;
  std::optional<ExitStatus> status_;
};

struct Pipe {
  UniqueFd read;
  UniqueFd write;
};

Pipe make_pipe();
/// Both ends read and write.
Pipe make_socket_pair();

struct Captured {
  /// Nothing if the program was killed for running too long.
  std::optional<ExitStatus> status;
  /// The first MiB of each.
  std::string output;
  std::string errors;
};

Captured run_captured(ProcessSpec spec, Duration timeout);

}  // namespace pleat::io
