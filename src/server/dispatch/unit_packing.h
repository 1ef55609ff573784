// A claim takes a unit from the queue. It holds only once the unit is packed and its hash is on record.
#pragma once

#include "pleat/server/storage/site.h"

namespace pleat::server {

inline constexpr const char* kAskAgain = "Ask for a new assignment";

/// Packs the unit and seals the claim. If that fails, the unit goes back and this throws.
Attempt complete_claim(Site& site, const Holding& claim, const ServerKeys& keys);

}  // namespace pleat::server
