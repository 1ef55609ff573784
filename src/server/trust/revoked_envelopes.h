// What envelopes are worth when only a revoked key or a former root vouches for them.
#pragma once

#include "pleat/contracts/protocol/exchange.h"

#include "dispatch/unit_packing.h"

namespace pleat::server {

enum class Authenticity {
  /// This lab gave out that very unit, or would have. The database then has the attempt.
  kGenuine,
  kUnproven,
  /// The lab answered that request with another assignment.
  kForged
};

Authenticity prove_envelopes(Database& database, UnitPacker& packer, const ServerKeys& keys,
                             const protocol::Exchange& exchange, WallTime now);

}  // namespace pleat::server
