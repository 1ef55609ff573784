#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "pleat/base/clock.h"

namespace pleat::server {

/// Limits each address to a rate of requests, with a burst of 20 seconds' worth. An IPv6 address counts as
/// its /64, which is what one customer gets. Safe from any thread.
class RateLimiter {
 public:
  /// 0 for no limit.
  explicit RateLimiter(int per_second) : per_second_(per_second) {}

  /// Nothing if the request may pass, and otherwise how long its sender should wait.
  std::optional<Duration> hold_back(const std::string& address, MonoTime now);

 private:
  int per_second_;
  std::mutex mutex_;
  /// When each sender will have paid off its requests so far, in seconds of the monotonic clock.
  std::map<std::string, double> paid_at_;
  std::size_t tidy_at_ = 0;
};

}  // namespace pleat::server
