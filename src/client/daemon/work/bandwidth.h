// The limits on transfers. A slot that sets its own has it to itself; all the others share one.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "pleat/client/config/settings.h"
#include "pleat/system/net/http_client.h"

namespace pleat::daemon {

/// Safe from any thread.
class Bandwidth {
 public:
  /// Gives `http` the limits of the slot.
  void limit(net::ClientOptions& http, const config::Settings& settings, int slot);
  /// Brings the rates of transfers that are under way up to date.
  void update(const config::Settings& settings);

 private:
  /// The option's name, and the slot that sets it, if one does.
  using Key = std::pair<std::string, std::optional<int>>;

  std::shared_ptr<net::RateLimit> find(const config::Settings& settings, const std::string& option, int slot);

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<net::RateLimit>> limits_;
};

}  // namespace pleat::daemon
