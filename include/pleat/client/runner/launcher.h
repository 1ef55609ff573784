// Gets a core ready to start: checks what it will read, and gives it its arguments, environment and sandbox.
#pragma once

#include <memory>

#include "pleat/client/config/settings.h"
#include "pleat/client/engine/effects.h"
#include "pleat/client/engine/events.h"
#include "pleat/client/engine/slot_plan.h"
#include "pleat/client/runner/core_cache.h"
#include "pleat/client/runner/core_process.h"

namespace pleat::runner {

struct LaunchContext {
  DataDirectory data;
  const CoreCache& cores;
  Lab lab;
  config::SandboxMode sandbox = config::SandboxMode::kAuto;
  std::vector<std::string> sandbox_read_paths;
  /// Kept from the core even if they lie in a folder that cores may read.
  std::vector<fs::path> config_files;
  /// The folder of the sockets of MPS, for a core that shares its GPU.
  fs::path mps_directory;
};

/// Why a core for which CoreCache::is_revoked() holds may not run.
engine::Failure revoked_core();

/// Why no core may run on this kernel, if that is so.
std::optional<engine::Reason> sandbox_refusal(config::SandboxMode mode);

/// Blocks while it hashes the core and the unit; throws what to_failure() understands. `scratch` is an empty
/// folder that lasts as long as the process.
CoreJob prepare_launch(const LaunchContext& context, const engine::LaunchCore& launch,
                       const engine::PlannedSlot& slot, const fs::path& scratch);

}  // namespace pleat::runner
