#pragma once

#include <optional>

#include "pleat/contracts/protocol/exchange.h"

#include "unit_packing.h"

namespace pleat::server {

enum class Terms { kAsSigned, kCapped };

/// For verified envelopes of which the database has no record, as after a restore: records the attempt, if
/// its unit is one that this server still needs and would have sent in the same bytes.
std::optional<Holding> adopt_attempt(Database& database, UnitPacker& packer, Keyring& keyring,
                                     const protocol::Exchange& exchange, Terms terms);

/// Timeouts, deadlines and rests that were set while the clock was ahead begin again now.
void undo_clock_lead(Database& database, const ServerKeys& keys, WallTime now);

}  // namespace pleat::server
