#include "pleat/server/dispatch/payload_cache.h"

namespace pleat::server {

void PayloadCache::put(const std::string& name, Content content) {
  Items gone;
  const std::lock_guard lock(mutex_);
  remove(name, gone);
  (content.in_file() ? used_.disk_bytes : used_.memory_bytes) += content.size();
  used_.files += content.in_file() ? 1 : 0;
  places_[name] = items_.emplace(items_.end(), name, std::move(content));
  while (items_.size() > 1 && (used_.memory_bytes > limits_.memory_bytes ||
                               used_.disk_bytes > limits_.disk_bytes || used_.files > limits_.files)) {
    remove(items_.front().first, gone);
  }
}

std::optional<Content> PayloadCache::find(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto place = places_.find(name);
  return place != places_.end() ? std::optional(place->second->second) : std::nullopt;
}

void PayloadCache::drop(const std::string& name) {
  Items gone;
  const std::lock_guard lock(mutex_);
  remove(name, gone);
}

void PayloadCache::clear() {
  Items gone;
  const std::lock_guard lock(mutex_);
  while (!items_.empty()) {
    remove(items_.front().first, gone);
  }
}

void PayloadCache::remove(const std::string& name, Items& gone) {
  if (const auto place = places_.find(name); place != places_.end()) {
    const Content& content = place->second->second;
    (content.in_file() ? used_.disk_bytes : used_.memory_bytes) -= content.size();
    used_.files -= content.in_file() ? 1 : 0;
    gone.splice(gone.end(), items_, place->second);
    places_.erase(place);
  }
}

}  // namespace pleat::server
