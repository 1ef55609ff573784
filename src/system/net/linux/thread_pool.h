#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace pleat::net {

/// Runs tasks that may block, in their order. Unlike Asio's pool it starts a thread only when all are busy,
/// since each takes 8 MiB of a limit on memory.
class ThreadPool {
 public:
  explicit ThreadPool(std::size_t most_threads);

  /// The task must not throw. One that has not begun when the pool is destroyed never does.
  void post(std::function<void()> task);

 private:
  void add_thread();
  void work(const std::stop_token& stop);

  std::size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> tasks_;
  std::size_t busy_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace pleat::net
