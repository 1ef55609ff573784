// One running core. Everything that comes from it is untrusted: bounded, made printable, and never followed
// as a link.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "pleat/base/lines.h"
#include "pleat/client/engine/events.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/system/io/event_loop.h"
#include "pleat/system/io/process.h"

namespace pleat::runner {

/// Follows the end of a file that a core appends to.
class LogTail {
 public:
  LogTail(fs::path path, std::function<void(std::string_view)> on_line);

  /// Reads what is new. If the core writes faster than anyone could read, the middle is skipped.
  void poll();
  std::uint64_t bytes_read() const { return bytes_read_; }
  void finish();

 private:
  fs::path path_;
  LineSplitter lines_;
  std::uint64_t offset_ = 0;
  std::uint64_t bytes_read_ = 0;
};

struct CoreJob {
  engine::RunId run = 0;
  io::ProcessSpec process;
  /// The folder that -dir names.
  fs::path folder;
  int core_type = 0;
  /// Whether it is given the channel.
  bool native = false;
  /// The card that it was told to use.
  std::optional<coreapi::GpuChoice> gpu;
  /// Gets each line of its log, as written.
  std::function<void(std::string_view)> on_log;
};

class CoreProcess {
 public:
  /// Starts the core. Events are emitted until poll_exit() has returned one.
  CoreProcess(io::EventLoop& loop, CoreJob job, std::function<void(engine::Event)> emit);

  int pid() const { return process_->pid(); }
  /// Lets a held core step.
  void release();
  /// A core without the channel is suspended and resumed in turn.
  void throttle(int percent);
  /// Asks it to checkpoint and exit.
  void stop();
  void kill();
  /// Its last event, once it has ended. `has_result` is left for the caller.
  std::optional<engine::Event> poll_exit();
  /// Once it has ended.
  io::ExitStatus exit_status() { return process_->wait(); }

 private:
  void on_report(std::string_view line);
  void check_identity(const coreapi::Opened& opened);
  void poll_files();
  void set_resting(bool resting);

  CoreJob job_;
  std::function<void(engine::Event)> emit_;
  LogTail log_;
  LineSplitter reports_;
  LineSplitter errors_;
  std::string last_words_;
  std::optional<coreapi::Verdict> verdict_;
  std::optional<engine::Failure> refused_;
  std::optional<io::Process> process_;
  std::optional<io::Stream> channel_;
  std::optional<io::Stream> error_pipe_;
  io::Timer poll_timer_;
  int usage_percent_ = 100;
  bool resting_ = false;
  io::Timer rest_timer_;
};

}  // namespace pleat::runner
