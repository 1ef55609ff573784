// Child processes.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/exit_cause.h"
#include "pleat/base/files.h"
#include "pleat/system/io/this_process.h"

namespace pleat::io {

/// What sandbox::confine() has prepared.
struct Confinement;

/// kLow is the lowest ordinary priority; kIdle also gives way at once to anything else that can run.
enum class Priority { kIdle, kLow, kNormal };
/// What becomes of a child whose parent dies.
enum class Orphan { kKilled, kAskedToStop, kLivesOn };

struct ProcessSpec {
  /// A path; PATH is not searched.
  fs::path program;
  std::vector<std::string> arguments;
  Environment environment = current_environment();
  /// Empty to stay in the parent's.
  fs::path working_directory;
  /// The child inherits these and nothing else. A standard stream that is not given leads nowhere.
  const OsHandle* input = nullptr;
  const OsHandle* output = nullptr;
  const OsHandle* errors = nullptr;
  /// A private line to the child, which finds it through the variable that `channel_variable` names.
  const OsHandle* channel = nullptr;
  std::string channel_variable;
  Priority priority = Priority::kNormal;
  Orphan orphan = Orphan::kKilled;
  std::shared_ptr<const Confinement> confinement;
};

struct ExitStatus {
  /// If it did not exit, a number that stands for the cause, as a shell would give.
  int code = 0;
  ExitCause cause = ExitCause::kExited;

  bool success() const { return code == 0; }
  /// "exit code 3", "signal 6"
  std::string name() const;
  /// "exit code 3", "signal 6 (Aborted)"
  std::string describe() const;
};

/// A child in its own process group, or on Windows its own job. It never outlives this object, and is an
/// orphan once the thread that started it has ended.
class Process {
 public:
  /// Throws a SystemError if the program cannot be started.
  explicit Process(const ProcessSpec& spec);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  int pid() const { return pid_; }
  /// These reach the whole group, unless the child has been waited for. Windows has no way to ask, so there
  /// the first ends the child as an unheeded request would.
  void ask_to_stop();
  void kill();
  void set_suspended(bool suspended);
  /// Nothing if it still runs after `timeout`. Once it has ended, whatever it left in its group is killed.
  std::optional<ExitStatus> wait(Duration timeout);
  ExitStatus wait();

 private:
  /// `patience` is in the system's own terms.
  std::optional<ExitStatus> reap(int patience);

  std::shared_ptr<const Confinement> confinement_;
  int pid_ = 0;
  /// What Windows needs besides the number.
  struct Handles;
  std::shared_ptr<Handles> handles_;
  std::optional<ExitStatus> status_;
};

struct Pipe {
  OsHandle read;
  OsHandle write;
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

/// The first program of that name on PATH. A path stands for itself.
std::optional<fs::path> find_program(const std::string& name);
/// A stream that carries nothing, and ends when that process does, whoever started it.
OsHandle watch_process(int pid);

}  // namespace pleat::io
