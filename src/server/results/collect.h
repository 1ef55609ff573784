// Takes work back. Exchanges here are verified. A verdict is durable before it is returned and never changes;
// a fault of this server throws instead.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "pleat/contracts/protocol/exchange.h"

#include "dispatch/unit_packing.h"
#include "settlement.h"
#include "uploads.h"

namespace pleat::server {

class Collector {
 public:
  Collector(Database& database, Keyring& keyring, const PayloadStore& store, RunCache& runs,
            UnitPacker& packer, Uploads& uploads)
      : database_(database),
        keyring_(keyring),
        store_(store),
        runs_(runs),
        packer_(packer),
        uploads_(uploads) {}

  /// Judges results that came in one piece. `payload` has the hash that they name; a dump has none.
  protocol::Receipt collect(const protocol::Exchange& exchange, const Content& payload, WallTime now);

  /// Answers the offer of `size` bytes with how many of them are here or, when no more are needed, the
  /// verdict.
  std::variant<std::uint64_t, protocol::Receipt> collect_offer(const protocol::Exchange& exchange,
                                                               std::uint64_t size, const Uploader& uploader,
                                                               WallTime now);

  /// For an upload that has just got its last byte. If `judge_now` is set, there is a verdict unless it was
  /// damaged.
  std::optional<protocol::Receipt> collect_upload(const Holding& holding, bool judge_now);

  /// Whether the unit is still wanted from this client.
  protocol::Receipt inquire(const protocol::Exchange& exchange, WallTime now);

 private:
  void discard_transfers(const Submission& submission);
  std::optional<protocol::Receipt> turn_away(const Submission& submission);
  std::variant<protocol::Receipt, Submission> look_up(const protocol::Exchange& exchange, std::uint64_t size,
                                                      WallTime now);
  protocol::Receipt judge(const Submission& submission, const Content& payload);
  std::optional<protocol::Receipt> judge_upload(Submission submission);

  Database& database_;
  Keyring& keyring_;
  const PayloadStore& store_;
  RunCache& runs_;
  UnitPacker& packer_;
  Uploads& uploads_;
};

}  // namespace pleat::server
