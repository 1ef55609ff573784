#include "pleat/client/control/throttled_warnings.h"

#include "pleat/base/log.h"

namespace pleat::control {

void ThrottledWarnings::warn(const std::string& text) {
  constexpr std::size_t kWarningsPerPeriod = 8;
  if (mono_now() >= until_) {
    until_ = mono_now() + std::chrono::minutes(10);
    recent_.clear();
  }
  if (recent_.size() < kWarningsPerPeriod && recent_.insert(text).second) {
    log::warning("{}", text);
  }
}

}  // namespace pleat::control
