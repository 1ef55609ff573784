// Takes work back. Exchanges here are verified. A verdict is durable before it is returned and never changes;
// a fault of this server throws instead.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "pleat/contracts/protocol/exchange.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

/// Judges results that came in one piece. `payload` has the hash that they name; a dump has none.
protocol::Receipt collect(Site& site, const protocol::Exchange& exchange, const Content& payload,
                          WallTime now);

/// Answers the offer of `size` bytes with how many of them are here or, when no more are needed, the verdict.
std::variant<std::uint64_t, protocol::Receipt> collect_offer(Site& site, const protocol::Exchange& exchange,
                                                             std::uint64_t size, WallTime now);

struct Collected {
  /// How many of the result's bytes are now held; nothing if none were expected at that offset.
  std::optional<std::uint64_t> held;
  std::optional<protocol::Receipt> receipt;
};

/// Takes the bytes of an offered result from `offset` on. If they complete it, and `judge_now` is set, there
/// is a verdict unless they were damaged.
Collected collect_bytes(Site& site, const Holding& holding, std::uint64_t offset, Source& bytes,
                        bool judge_now);

/// Whether the unit is still wanted from this client.
protocol::Receipt inquire(Site& site, const protocol::Exchange& exchange, WallTime now);

}  // namespace pleat::server
