// Takes work back. Exchanges here are verified. A verdict is durable before it is returned and never changes;
// a fault of this server throws instead.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "pleat/protocol/exchange.h"
#include "pleat/server/site.h"

namespace pleat::server {

/// Judges results that came in one piece. `payload` has the hash that they name; a dump has none.
protocol::Receipt collect(Site& site, const protocol::Exchange& exchange, const fs::path& payload,
                          WallTime now);

/// Answers the offer of `size` bytes with how many of them are here or, when no more are needed, the verdict.
std::variant<std::uint64_t, protocol::Receipt> collect_offer(Site& site, const protocol::Exchange& exchange,
                                                             std::uint64_t size, WallTime now);

/// Takes the bytes of an offered result from `offset` on. Returns how many of its bytes are now held; nothing
/// if none are expected at that offset.
std::optional<std::uint64_t> collect_bytes(Site& site, const Attempt& attempt, std::uint64_t offset,
                                           Source& bytes);

/// Whether the unit is still wanted from this client.
protocol::Receipt inquire(Site& site, const protocol::Exchange& exchange, WallTime now);

}  // namespace pleat::server
