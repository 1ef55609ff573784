// A claim takes a unit from the queue. It holds only once the unit is packed and its hash is on record.
#pragma once

#include "pleat/contracts/protocol/exchange.h"

#include "unit_packing.h"

namespace pleat::server {

/// Not now, through no fault of the message: the client should ask again.
class Unavailable : public Error {
 public:
  Unavailable(const std::string& reason, std::string remedy, std::optional<Duration> wait = {})
      : Error("{}", reason), remedy(std::move(remedy)), wait(wait) {}

  std::string remedy;
  /// How long asking again is of no use, if that is known.
  std::optional<Duration> wait;
};

inline constexpr const char* kAskAgain = "Ask for a new assignment";

/// Packs the unit and seals the claim. If that fails, the unit goes back and this throws.
Attempt complete_claim(Database& database, UnitPacker& packer, const Holding& claim, const ServerKeys& keys);
/// Puts back the units that a server was packing when it died, and that were not asked for again.
void drop_abandoned_claims(Database& database, WallTime now);

}  // namespace pleat::server
