// The core's ties to the client that started it: the private channel, signals, the lifeline and the exit.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "pleat/base/clock.h"
#include "pleat/contracts/coreapi/channel.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/system/io/parent_link.h"

#include "core_log.h"
#include "fault.h"

namespace pleat::core {

/// What the client wants of the stepping thread.
struct Orders {
  bool stop = false;
  bool hold = false;
  bool checkpoint = false;
  /// The share of the device's time to use.
  int percent = 100;
};

/// Listens on a thread of its own until the process ends, so it is never destroyed. Safe from any thread.
class ClientLink {
 public:
  explicit ClientLink(CoreLog& log);
  ~ClientLink() = delete;

  /// Until this is called, signals and commands wait.
  void listen(const coreapi::Launch& launch);

  void enter(coreapi::Phase phase);
  void set_position(std::int64_t step, std::int64_t total_steps);
  /// These two report at most once a second.
  void advance(std::int64_t step, double ns_per_day);
  void count_activity();
  void set_checkpoint_step(std::int64_t step);
  void report(const coreapi::Opened& opened);
  /// Between these two, a crash or a hang counts against the fast path. `on_stop` takes that back when a stop
  /// ends the process at once, unless the core has been silent for so long that the client may be stopping a
  /// hang.
  void enter_fast_path(std::function<void()> on_stop);
  void leave_fast_path() { enter_fast_path(nullptr); }

  /// A request for a checkpoint is returned once.
  Orders take_orders();
  /// Returns early when a command arrives.
  void rest(std::chrono::duration<double> duration);

  /// Ordinarily a stop ends the process at once, since all that is on disk is whole at every instant. While
  /// steps are unsaved, or the device must not be left, it becomes an order instead.
  void defer_stops(bool deferred);

  /// Logs the ending, sends the verdict and exits without waiting for other threads.
  [[noreturn]] void conclude(const Ending& ending);
  [[noreturn]] void conclude_stopped();

 private:
  [[noreturn]] void watch(int lifeline_pid);
  void obey(const coreapi::Command& command);
  void request_stop(const std::string& reason);
  /// Needs the mutex.
  void send_progress();

  CoreLog& log_;
  io::ParentLink parent_;
  std::mutex concluding_;

  std::mutex mutex_;
  std::condition_variable commanded_;
  Orders orders_;
  bool orders_changed_ = false;
  bool stops_deferred_ = false;
  std::string stop_reason_;
  std::function<void()> on_stop_;
  coreapi::Progress progress_;
  MonoTime last_progress_;
};

}  // namespace pleat::core
