// The running daemon: one thread feeds events to the engine, commits its changes, and then carries out its
// actions.
#pragma once

#include "pleat/config/config.h"

namespace pleat::daemon {

/// Throws, as run() would, if the options do not fit together or the root certificate cannot be read.
void check(const config::Config& config);

/// Returns after a clean stop. Throws if the daemon cannot start.
int run(const config::Config& config);

}  // namespace pleat::daemon
