#include "bandwidth.h"

#include <algorithm>

#include "pleat/client/config/desktop.h"
#include "pleat/client/config/lookup.h"

namespace pleat::daemon {
namespace {

/// Null if no such slot is declared.
const config::Values* own_options(const config::Settings& settings, std::optional<int> slot) {
  const auto found = std::ranges::find(settings.slots, slot.value_or(-1), &config::DeclaredSlot::id);
  return found != settings.slots.end() ? &found->settings.own : nullptr;
}

}  // namespace

std::shared_ptr<net::RateLimit> Bandwidth::find(const config::Settings& settings, const std::string& option,
                                                int slot) {
  const config::Values* own = own_options(settings, slot);
  const Key key{option, own != nullptr && own->contains(option) ? std::optional(slot) : std::nullopt};
  const std::lock_guard lock(mutex_);
  return limits_.try_emplace(key, std::make_shared<net::RateLimit>()).first->second;
}

void Bandwidth::limit(net::ClientOptions& http, const config::Settings& settings, int slot) {
  http.download_limit = find(settings, "max-download-rate", slot);
  http.upload_limit = find(settings, "max-upload-rate", slot);
  update(settings);
}

void Bandwidth::update(const config::Settings& settings) {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, limit] : limits_) {
    const auto& [option, slot] = key;
    const config::Values* own = own_options(settings, slot);
    const config::Lookup values(own != nullptr ? *own : settings.values, settings.values);
    limit->set(config::parse_rate(option, values.text(option)));
  }
}

}  // namespace pleat::daemon
