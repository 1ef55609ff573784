// This machine's GPUs, for add-project's trial.
#pragma once

#include <vector>

#include "pleat/contracts/protocol/messages.h"

namespace pleat::server {

/// As a client here would offer them, but with their names for ids, and first the one that a core would open.
std::vector<protocol::GpuOffer> local_gpus();

}  // namespace pleat::server
