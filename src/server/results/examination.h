#pragma once

#include "pleat/server/storage/run_cache.h"

#include "settlement.h"

namespace pleat::server {

/// Checks the payload and stores its files. Nothing refers to them until settle() commits.
Finding examine(RunCache& runs, const PayloadStore& store, const Submission& submission,
                const Content& payload);

}  // namespace pleat::server
