// What envelopes are worth when only a revoked key or a former root vouches for them.
#pragma once

#include "pleat/contracts/protocol/exchange.h"

#include "dispatch/unit_packing.h"

namespace pleat::server {

enum class Authenticity {
  /// This lab gave out that very unit, or would have. The database then has the attempt.
  kGenuine,
  kUnproven,
  /// It may yet prove genuine, once its core has been published again.
  kLacksCore,
  /// The lab answered that request with another assignment.
  kForged
};

Authenticity prove_envelopes(Database& database, UnitPacker& packer, Keyring& keyring,
                             const protocol::Exchange& exchange, WallTime now);

}  // namespace pleat::server
