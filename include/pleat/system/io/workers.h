#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <stop_token>
#include <thread>

#include "pleat/base/clock.h"

namespace pleat::io {

/// Runs blocking jobs, each on a thread of its own, so that none waits behind another and an idle program has
/// none.
class Workers {
 public:
  /// The job must not throw.
  void start(std::function<void(std::stop_token)> job);
  /// Asks every job to stop, and returns whether all have within `patience`. The destructor waits without
  /// limit.
  bool stop(Duration patience);

 private:
  struct Worker {
    bool done = false;
    std::jthread thread;
  };

  std::mutex mutex_;
  std::condition_variable finished_;
  std::list<Worker> workers_;
};

}  // namespace pleat::io
