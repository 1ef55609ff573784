#include "pleat/client/engine/recovery.h"

#include <algorithm>

namespace pleat::engine {

UnitRecord recover_unit(const TicketFacts& ticket, const std::vector<UnitRecord>& stored) {
  const auto found =
      std::ranges::find(stored, ticket.terms.id, [](const UnitRecord& unit) { return unit.terms.id; });
  UnitRecord unit = found != stored.end() ? *found : UnitRecord{.queue_id = -1, .slot = ticket.slot};
  unit.terms = ticket.terms;
  unit.untouched = ticket.untouched;
  if (ticket.delivery) {
    unit.stage = Sending{*ticket.delivery, unit.departure()};
  } else if (unit.phase() != Phase::kSending) {
    unit.enter(ticket.downloaded ? Phase::kReady : Phase::kDownloading);
  }
  return unit;
}

}  // namespace pleat::engine
