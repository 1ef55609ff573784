// What the daemon's parts share.
#pragma once

#include <optional>

#include "pleat/config/settings.h"
#include "pleat/crypto/certificate.h"
#include "pleat/engine/events.h"
#include "pleat/io/event_loop.h"
#include "pleat/io/workers.h"
#include "pleat/runner/core_cache.h"
#include "pleat/runner/failure.h"

namespace pleat::daemon {

struct Services {
  /// The options in effect now, from any thread. Keep the pointer for as long as you refer to them.
  std::function<std::shared_ptr<const config::Settings>()> settings;
  runner::DataDirectory data;
  /// Absent until a project is configured.
  std::optional<crypto::TrustRoot> trust_root;
  io::EventLoop& loop;
  io::Workers& workers;
  runner::CoreCache& cores;
  /// Queues an event for the engine, from any thread.
  std::function<void(engine::Event)> emit;
  /// What pleatd will exit with.
  int& exit_code;

  /// A unit can be left from a project that is no longer configured; it then waits.
  const crypto::TrustRoot& root() const {
    if (!trust_root) {
      throw runner::FailureError(
          {engine::Fault::kHost, {"trust-root is not set", "Set it to the project's root.pem"}});
    }
    return *trust_root;
  }
};

}  // namespace pleat::daemon
