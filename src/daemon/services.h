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
  const config::Settings& settings;
  runner::DataDirectory data;
  /// Absent until a project is configured.
  std::optional<crypto::TrustRoot> trust_root;
  io::EventLoop& loop;
  io::Workers& workers;
  runner::CoreCache& cores;
  /// Queues an event for the engine, from any thread.
  std::function<void(engine::Event)> emit;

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
