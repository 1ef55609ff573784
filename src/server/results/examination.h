#pragma once

#include "pleat/server/storage/site.h"

#include "settlement.h"

namespace pleat::server {

/// Checks the payload and stores its files. Nothing refers to them until settle() commits.
Finding examine(Site& site, const Submission& submission, const Content& payload);

}  // namespace pleat::server
