#include "bandwidth.h"

namespace pleat::daemon {

void Bandwidth::limit(net::ClientOptions& http, const config::Settings& settings, int slot) {
  const auto find = [&](Limits& limits, const config::SlotValue<std::uint64_t>& rate) {
    const std::lock_guard lock(mutex_);
    return limits.try_emplace(rate.is_own ? slot : kShared, std::make_shared<net::RateLimit>()).first->second;
  };
  http.download_limit = find(downloads_, settings.slot(slot).download_rate);
  http.upload_limit = find(uploads_, settings.slot(slot).upload_rate);
  update(settings);
}

void Bandwidth::update(const config::Settings& settings) {
  const std::lock_guard lock(mutex_);
  for (const auto& [slot, limit] : downloads_) {
    limit->set(settings.slot(slot).download_rate.value);
  }
  for (const auto& [slot, limit] : uploads_) {
    limit->set(settings.slot(slot).upload_rate.value);
  }
}

}  // namespace pleat::daemon
