// The calls to the assignment and work servers. Each blocks, can be repeated after any interruption, and
// throws what to_failure() understands.
#pragma once

#include <string>
#include <vector>

#include "pleat/base/crypto/key.h"
#include "pleat/client/engine/events.h"
#include "pleat/client/runner/link.h"
#include "pleat/contracts/protocol/messages.h"

namespace pleat::runner {

/// Asks each of the lab's servers in turn, from the one at `position`, until one has an offer, and saves its
/// ticket. `position` is left at that server.
engine::UnitTerms request_work(const Link& link, std::size_t& position, protocol::Request request,
                               const crypto::PrivateKey& key, engine::SlotId slot);

/// Claims the unit, and puts its verified payload in its folder.
engine::UnitTerms download_unit(const Link& link, const engine::UnitId& id);

/// Returns only with a server's verdict or, for a plain v8 server, when two clocks agree that the deadline
/// has passed.
engine::Sent send_unit(const Link& link, const engine::UnitId& id, engine::Delivery delivery,
                       const crypto::PrivateKey& key);

}  // namespace pleat::runner
