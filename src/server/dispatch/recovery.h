#pragma once

#include <optional>

#include "pleat/contracts/protocol/exchange.h"

#include "unit_packing.h"

namespace pleat::server {

/// For verified envelopes of which the database has no record, as after a restore: records the attempt, if
/// its unit is one that this server still needs and would have sent in the same bytes.
std::optional<Holding> adopt_attempt(Database& database, UnitPacker& packer, const ServerKeys& keys,
                                     const protocol::Exchange& exchange);

/// Timeouts, deadlines and rests that were set while the clock was ahead begin again now.
void undo_clock_lead(Database& database, const ServerKeys& keys, WallTime now);

}  // namespace pleat::server
