// Takes results back, with all that was built on them.
#pragma once

#include <optional>
#include <string>

#include "pleat/server/database/database.h"
#include "pleat/server/storage/payload_store.h"

#include "results/settlement.h"

namespace pleat::server {

struct Invalidated {
  /// The host's own, and the points that it loses.
  std::int64_t results = 0;
  std::int64_t credit = 0;
  /// Other hosts' results that were built on those. They keep their credit.
  std::int64_t later_results = 0;
  /// The clones that now go on from an earlier generation or step.
  std::int64_t clones = 0;
  /// The runs that began from any of these results.
  std::int64_t runs = 0;
};

struct InvalidationScope {
  std::optional<std::int64_t> project;
  WallTime since;
  /// Only count.
  bool dry_run = false;
};

/// Takes back the host's results and the checkpoints that it has handed back, in one transaction.
Invalidated invalidate_host(Database& database, const PayloadStore& store, const std::string& client_id,
                            const InvalidationScope& scope, WallTime now);

/// Does nothing if that result has been taken back already. Its maker gets a strike.
void invalidate_result(Database& database, const PayloadStore& store, const Refutation& refuted,
                       WallTime now);

}  // namespace pleat::server
