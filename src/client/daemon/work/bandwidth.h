// The limits on transfers. A slot that sets its own has it to itself; all the others share one.
#pragma once

#include <map>
#include <memory>
#include <mutex>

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
  /// By the slot that sets the rate, or kShared.
  using Limits = std::map<int, std::shared_ptr<net::RateLimit>>;
  static constexpr int kShared = -1;

  std::mutex mutex_;
  Limits downloads_;
  Limits uploads_;
};

}  // namespace pleat::daemon
