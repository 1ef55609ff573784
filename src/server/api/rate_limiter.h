#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "pleat/base/clock.h"

namespace pleat::server {

/// Limits each sender to a rate of requests, with a burst of 20 seconds' worth. Safe from any thread.
class RateLimiter {
 public:
  /// Nothing if the request may pass, and otherwise how long its sender should wait. A rate of 0 is no limit.
  std::optional<Duration> hold_back(const std::string& sender, int per_second, MonoTime now);

 private:
  std::mutex mutex_;
  /// When each sender will have paid off its requests so far, in seconds of the monotonic clock.
  std::map<std::string, double> paid_at_;
  std::size_t tidy_at_ = 0;
};

}  // namespace pleat::server
