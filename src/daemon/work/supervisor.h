// Starts, stops and reaps the cores.
#pragma once

#include <map>
#include <memory>

#include "pleat/runner/launcher.h"

#include "../services.h"

namespace pleat::daemon {

class Supervisor {
 public:
  Supervisor(const Services& services, fs::path config_file);

  void launch(const engine::LaunchCore& action, const engine::PlannedSlot& slot);
  void release(engine::RunId run);
  void stop(engine::RunId run);
  void kill(engine::RunId run);

 private:
  struct Entry {
    engine::LaunchCore action;
    /// Null while the launch is being prepared.
    std::unique_ptr<runner::CoreProcess> process;
    bool native = false;
    bool released = false;
    bool stop_wanted = false;
  };

  fs::path scratch_of(engine::RunId run) const;
  void start(const runner::CoreJob& job);
  void reap();
  void end(engine::RunId run, engine::Event last_event);

  const Services& services_;
  fs::path config_file_;
  std::map<engine::RunId, Entry> entries_;
};

}  // namespace pleat::daemon
