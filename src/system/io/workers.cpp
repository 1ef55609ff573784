#include "pleat/system/io/workers.h"

#include <algorithm>

namespace pleat::io {

void Workers::start(std::function<void(std::stop_token)> job) {
  const std::lock_guard lock(mutex_);
  workers_.remove_if([](const Worker& worker) { return worker.done; });
  Worker& worker = workers_.emplace_back();
  worker.thread = std::jthread([this, &worker, job = std::move(job)](std::stop_token stop) {
    job(std::move(stop));
    const std::lock_guard done_lock(mutex_);
    worker.done = true;
    finished_.notify_all();
  });
}

bool Workers::stop(Duration patience) {
  std::unique_lock lock(mutex_);
  for (Worker& worker : workers_) {
    worker.thread.request_stop();
  }
  return finished_.wait_for(lock, patience, [this] { return std::ranges::all_of(workers_, &Worker::done); });
}

}  // namespace pleat::io
