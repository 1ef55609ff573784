// A unit's ticket: the signed envelopes that are needed to return it, in a file beside its folder. The
// tickets are the authority on which units there are, so the database can be rebuilt from them.
#pragma once

#include <optional>

#include "pleat/base/error.h"
#include "pleat/client/engine/state.h"
#include "pleat/client/runner/data_directory.h"
#include "pleat/contracts/protocol/exchange.h"

namespace pleat::runner {

struct Ticket {
  /// Version 0.1.0 named none.
  engine::LabId lab;
  engine::SlotId slot = 0;
  /// The request and the assignment.
  protocol::Exchange offer;
  /// Set before the work server is first asked, since from then on it may have committed the unit to us.
  bool claimed = false;
  /// The offer with the work server's envelope.
  std::optional<protocol::Exchange> work;
  /// Whether the download used Pleat's extensions. Nothing signs that.
  bool extended = false;
  /// As in UnitTerms.
  std::string server_address;
  /// Set before the first upload: what is being sent, and the hash that it must still have.
  std::optional<engine::Delivery> delivery;
  std::string result_sha256;

  const engine::UnitId& id() const { return offer.unit_id(); }
  engine::UnitTerms terms() const;
  bool promises_receipts() const { return work && (extended || work->work()->receipts); }
};

class NewerTicket : public Error {
 public:
  using Error::Error;
};

/// A ticket that is claimed is written twice.
void save_ticket(const DataDirectory& data, const Ticket& ticket);
/// Falls back on the spare. With no sound copy it throws a NewerTicket or a FailureError.
Ticket load_ticket(const DataDirectory& data, const engine::UnitId& id);
/// Writes again whichever copy is damaged, missing or out of date. Only for when nothing else uses the
/// ticket.
void mend_ticket(const DataDirectory& data, const Ticket& ticket);
/// Whether the file is a sound ticket of that unit, which only Pleat can have made.
bool is_ticket(const std::filesystem::path& file, const engine::UnitId& id);

}  // namespace pleat::runner
