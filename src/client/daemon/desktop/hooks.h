// Runs the user's program when a unit ends, a slot fails, or an alert starts or ends.
#pragma once

#include <string>

#include "pleat/client/engine/effects.h"
#include "pleat/system/io/process.h"
#include "pleat/system/io/workers.h"

namespace pleat::daemon {

/// The facts go in environment variables and nowhere else, since some of them are a server's or a core's
/// words. Hooks that are running when this is destroyed are waited for, so the last unit's is not lost.
class Hooks {
 public:
  /// Nothing happens if `command` is empty.
  void run(const std::vector<std::string>& command, const engine::ClosedUnit& unit);
  void run(const std::vector<std::string>& command, const engine::SlotFailure& failure);
  void run(const std::vector<std::string>& command, const engine::AlertChange& change);

 private:
  void start(const std::vector<std::string>& command, std::optional<engine::SlotId> slot,
             const io::Environment& facts);

  io::Workers workers_;
};

}  // namespace pleat::daemon
