#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace pleat::core {

/// A thread that runs jobs in order. The first job that throws is its last, and check() passes that on.
class Worker {
 public:
  using Job = std::function<void()>;

  /// `budget` bounds the bytes that unfinished jobs hold.
  explicit Worker(std::size_t budget = 0);
  /// Waits for the running job and drops the others.
  ~Worker();

  /// Waits while the job would pass the budget, unless it would be the only one.
  void post(Job job, std::size_t bytes = 0);
  /// Takes the place of every job that has not begun.
  void replace(Job job);
  /// Waits until no job is left, then checks.
  void drain();
  void check();

 private:
  struct Entry {
    Job job;
    std::size_t bytes = 0;
  };

  void run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> waiting_;
  std::size_t budget_;
  std::size_t held_ = 0;
  bool busy_ = false;
  bool closing_ = false;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace pleat::core
