// Starts, stops and reaps the cores.
#pragma once

#include <map>
#include <memory>

#include "pleat/client/runner/launcher.h"

#include "mps.h"
#include "services.h"

namespace pleat::daemon {

class Supervisor {
 public:
  explicit Supervisor(const Services& services);

  void launch(const engine::LaunchCore& action, const engine::PlannedSlot& slot);
  void release(engine::RunId run);
  void throttle(engine::RunId run, int percent);
  void stop(engine::RunId run);
  void kill(engine::RunId run);
  /// Each has a few seconds to checkpoint, and then ends as if it had never been allowed to start.
  void stop_revoked_cores();

 private:
  struct Entry {
    engine::LaunchCore action;
    /// Null while the launch is being prepared.
    std::unique_ptr<runner::CoreProcess> process;
    /// The service under which it shares its GPU, if it does.
    std::shared_ptr<Mps> mps;
    bool native = false;
    bool released = false;
    bool stop_wanted = false;
    /// Present once its signer is revoked. It kills the core.
    std::unique_ptr<io::Timer> revocation;
    int usage_percent = 100;
  };

  fs::path scratch_of(engine::RunId run) const;
  std::shared_ptr<Mps> mps_for(const engine::PlannedSlot& slot) const;
  void start(const runner::CoreJob& job);
  void reap();
  void end(engine::RunId run, engine::Event last_event);

  const Services& services_;
  std::vector<std::shared_ptr<Mps>> quitting_;
  std::map<engine::RunId, Entry> entries_;
};

}  // namespace pleat::daemon
