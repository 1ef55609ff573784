// Finds out whether a unit is still wanted. The calls block.
#pragma once

#include "pleat/client/runner/link.h"
#include "pleat/client/runner/ticket.h"

namespace pleat::runner {

/// Whether the work server confirms that the unit is of no more use.
bool confirm_expiry(const Link& link, const Ticket& ticket);
/// Asks a Pleat server what has become of the unit. It needs no header, so it passes a relay that strips
/// them.
protocol::Receipt inquire(const Link& link, const Ticket& ticket, const std::string& server);
/// Whether this machine and the sender of the reply both put the time past the deadline.
bool confirms_expiry(const net::ClientReply& reply, const protocol::Exchange& exchange);

}  // namespace pleat::runner
