#include "rate_limiter.h"

#include <algorithm>

namespace pleat::server {
namespace {

constexpr double kBurstSeconds = 20;
constexpr std::size_t kSendersBeforeTidying = 10'000;

}  // namespace

std::optional<Duration> RateLimiter::hold_back(const std::string& sender, int per_second, MonoTime now) {
  if (per_second == 0) {
    return std::nullopt;
  }
  const double seconds = std::chrono::duration<double>(now.time_since_epoch()).count();
  const std::lock_guard lock(mutex_);
  if (paid_at_.size() >= tidy_at_) {
    std::erase_if(paid_at_, [&](const auto& entry) { return entry.second <= seconds; });
    tidy_at_ = 2 * paid_at_.size() + kSendersBeforeTidying;
  }
  double& paid_at = paid_at_[sender];
  const double next = std::max(paid_at, seconds) + 1.0 / per_second;
  if (next > seconds + kBurstSeconds) {
    return std::chrono::ceil<Duration>(std::chrono::duration<double>(paid_at - seconds));
  }
  paid_at = next;
  return std::nullopt;
}

}  // namespace pleat::server
