#include "worker.h"

namespace pleat::core {

Worker::Worker(std::size_t budget) : budget_(budget), thread_([this] { run(); }) {}

Worker::~Worker() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Worker::post(Job job, std::size_t bytes) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return failure_ || bytes == 0 || held_ == 0 || held_ + bytes <= budget_; });
  if (!failure_) {
    held_ += bytes;
    waiting_.push_back({std::move(job), bytes});
    changed_.notify_all();
  }
}

void Worker::replace(Job job) {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : waiting_) {
    held_ -= entry.bytes;
  }
  waiting_.clear();
  waiting_.push_back({std::move(job)});
  changed_.notify_all();
}

void Worker::drain() {
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return failure_ || (waiting_.empty() && !busy_); });
  }
  check();
}

void Worker::check() {
  const std::lock_guard lock(mutex_);
  if (failure_) {
    std::rethrow_exception(failure_);
  }
}

void Worker::run() {
  std::unique_lock lock(mutex_);
  while (!failure_) {
    changed_.wait(lock, [&] { return closing_ || !waiting_.empty(); });
    if (closing_) {
      return;
    }
    Entry entry = std::move(waiting_.front());
    waiting_.pop_front();
    busy_ = true;
    lock.unlock();
    std::exception_ptr failure;
    try {
      entry.job();
    } catch (...) {
      failure = std::current_exception();
    }
    entry.job = nullptr;
    lock.lock();
    failure_ = failure;
    held_ -= entry.bytes;
    busy_ = false;
    changed_.notify_all();
  }
}

}  // namespace pleat::core
