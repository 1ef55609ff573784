// Payloads that this process is likely to need again in a moment, and can make or fetch again if they are
// gone.
#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "pleat/base/content.h"

namespace pleat::server {

struct CacheLimits {
  std::uint64_t memory_bytes = 32 << 20;
  std::uint64_t disk_bytes = std::uint64_t{2} << 30;
  std::size_t files = 256;
};

/// Past a limit the oldest go, but never the newest. Safe from any thread.
class PayloadCache {
 public:
  explicit PayloadCache(const CacheLimits& limits = {}) : limits_(limits) {}

  void put(const std::string& name, Content content);
  std::optional<Content> find(const std::string& name);
  void drop(const std::string& name);
  void clear();

 private:
  using Items = std::list<std::pair<std::string, Content>>;

  /// The lock is held. The item goes to `gone`, since closing a large file takes a while.
  void remove(const std::string& name, Items& gone);

  CacheLimits limits_;
  std::mutex mutex_;
  Items items_;
  std::unordered_map<std::string, Items::iterator> places_;
  CacheLimits used_{0, 0, 0};
};

}  // namespace pleat::server
