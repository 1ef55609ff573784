// A unit's ticket: the signed envelopes that are needed to return it, in a file beside its folder. The
// tickets are the authority on which units there are, so the database can be rebuilt from them.
#pragma once

#include <optional>

#include "pleat/base/error.h"
#include "pleat/engine/state.h"
#include "pleat/protocol/exchange.h"
#include "pleat/runner/data_directory.h"

namespace pleat::runner {

struct Ticket {
  engine::SlotId slot = 0;
  /// The request and the assignment.
  protocol::Exchange offer;
  /// Set before the work server is first asked, since from then on it may have committed the unit to us.
  bool claimed = false;
  /// The offer with the work server's envelope.
  std::optional<protocol::Exchange> work;
  /// Whether the work server has Pleat's extensions.
  bool extended = false;
  /// Set before the first upload: what is being sent, and the hash that it must still have.
  std::optional<engine::Delivery> delivery;
  std::string result_sha256;

  const engine::UnitId& id() const { return offer.unit_id(); }
  engine::UnitTerms terms() const;
};

class NewerTicket : public Error {
 public:
  using Error::Error;
};

void save_ticket(const DataDirectory& data, const Ticket& ticket);
Ticket load_ticket(const DataDirectory& data, const engine::UnitId& id);

}  // namespace pleat::runner
