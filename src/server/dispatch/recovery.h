#pragma once

#include <optional>

#include "pleat/contracts/protocol/exchange.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

/// For verified envelopes of which the database has no record, as after a restore: records the attempt, if
/// its unit is one that this server still needs and would have sent in the same bytes.
std::optional<Holding> adopt_attempt(Site& site, const protocol::Exchange& exchange);

}  // namespace pleat::server
