// Rebuilds a unit at start-up from its two witnesses: its ticket, and the database if that has survived.
#pragma once

#include "pleat/client/engine/state.h"

namespace pleat::engine {

/// What the files of a claimed unit show.
struct TicketFacts {
  UnitTerms terms;
  SlotId slot = 0;
  bool downloaded = false;
  /// Present once its upload has begun.
  std::optional<Delivery> delivery;
  /// Its folder holds nothing that a core wrote.
  bool untouched = false;
};

/// A unit that `stored` lacks gets a queue id of -1, which the Restored event replaces.
UnitRecord recover_unit(const TicketFacts& ticket, const std::vector<UnitRecord>& stored);

}  // namespace pleat::engine
