// Does for pleatd what a service manager does on Linux.
#pragma once

#include "pleat/client/control/client.h"
#include "pleat/system/io/process.h"

namespace pleat::tray {

class DaemonKeeper {
 public:
  /// `flags` are pleatd's, and `address` is where they make it listen.
  DaemonKeeper(std::vector<std::string> flags, control::DaemonAddress address);

  /// Starts the daemon unless one answers, and again a while after it has failed. Call it every few seconds.
  void tend(bool one_answers);
  /// It has exited because it was asked to.
  bool is_done() const { return done_; }
  /// Why the daemon last failed. Empty if it has answered since.
  const std::string& failure() const { return failure_; }
  /// Returns when the cores have saved their checkpoints.
  void stop();

 private:
  void start();
  void read_errors();
  /// A daemon takes it away only when it ends in good order.
  bool has_socket() const;

  std::vector<std::string> flags_;
  control::DaemonAddress address_;
  std::optional<io::Process> daemon_;
  OsHandle errors_;
  std::string last_words_;
  std::string failure_;
  MonoTime start_at_;
  /// The daemon is one that somebody else has started.
  bool follows_anothers_ = false;
  bool done_ = false;
};

}  // namespace pleat::tray
