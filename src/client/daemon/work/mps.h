// NVIDIA's Multi-Process Service for one card, private to this daemon.
#pragma once

#include <optional>
#include <string>

#include "pleat/base/lines.h"
#include "pleat/system/io/event_loop.h"
#include "pleat/system/io/process.h"

namespace pleat::daemon {

/// A small shell starts MPS, waits for the end of a pipe, and then tells it to quit once its clients have
/// left. So it is stopped in the same gentle way when pleatd is killed.
class Mps {
 public:
  /// Throws a runner::FailureError if `control` is not installed or cannot be started.
  Mps(io::EventLoop& loop, const std::string& control, const std::string& gpu_uuid);
  ~Mps();

  const std::string& gpu_uuid() const { return gpu_uuid_; }
  /// Where its clients find it.
  fs::path sockets() const { return folder_->path() / "sockets"; }
  /// The command that takes a stuck client off the card, after which it is safe to kill.
  io::ProcessSpec eviction(int pid) const;

  void stop() { lifeline_ = {}; }
  bool has_ended() { return keeper_->wait(Duration::zero()).has_value(); }

 private:
  io::ProcessSpec shell(const std::string& script, const std::string& argument) const;

  fs::path control_;
  std::optional<TemporaryDirectory> folder_;
  std::string gpu_uuid_;
  OsHandle lifeline_;
  LineSplitter errors_;
  std::optional<io::Process> keeper_;
  std::optional<io::Stream> error_pipe_;
};

}  // namespace pleat::daemon
