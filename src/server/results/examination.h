#pragma once

#include "dispatch/unit_packing.h"
#include "settlement.h"

namespace pleat::server {

/// Checks the payload and stores its files. Nothing refers to them until settle() commits.
Finding examine(RunCache& runs, const PayloadStore& store, UnitPacker& packer, const Submission& submission,
                const Content& payload);

}  // namespace pleat::server
