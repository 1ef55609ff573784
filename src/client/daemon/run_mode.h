// Runs that are not for ordinary folding: --finish, --send, --dump and --queue-info; and --lifeline.
#pragma once

#include "pleat/client/daemon/daemon.h"

#include "part.h"

namespace pleat::daemon {

/// Throws if the lifeline's process does not exist.
std::unique_ptr<Part> make_run_mode(const Services& services, control::Backend& backend, const RunMode& mode);

void print_units(std::vector<engine::UnitRecord> units);

}  // namespace pleat::daemon
