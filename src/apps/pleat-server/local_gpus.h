// This machine's GPUs, for add-project's trial.
#pragma once

#include <vector>

#include "pleat/server/projects/projects.h"

namespace pleat::server {

/// First the one that a core would open.
std::vector<LocalGpu> local_gpus();

}  // namespace pleat::server
