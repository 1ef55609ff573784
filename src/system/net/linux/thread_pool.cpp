#include "thread_pool.h"

#include "pleat/base/log.h"

namespace pleat::net {

ThreadPool::ThreadPool(std::size_t most_threads) : most_threads_(most_threads) {
  add_thread();
}

void ThreadPool::add_thread() {
  threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

void ThreadPool::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  posted_.notify_one();
  try {
    if (busy_ + tasks_.size() > threads_.size() && threads_.size() < most_threads_) {
      add_thread();
    }
  } catch (const std::system_error& error) {
    log::debug("A request waits, since no more threads can be started: {}", error.what());
  }
}

void ThreadPool::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    ++busy_;
    lock.unlock();
    std::exchange(task, nullptr)();
    lock.lock();
    --busy_;
  }
}

}  // namespace pleat::net
