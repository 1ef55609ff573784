#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/contracts/protocol/client.h"
#include "pleat/server/cores/cores.h"

namespace pleat::server {

bool is_revoked(const CoreRecord& core, const ServerKeys& keys) {
  try {
    if (keys.statement) {
      protocol::core_key(core.type, core.certificate, keys.root, wall_now());
    }
    return false;
  } catch (const Error&) {
    return true;
  }
}

bool has_usable_core(const Catalog& catalog, const ServerKeys& keys) {
  return std::ranges::any_of(catalog.cores, [&](const CoreRecord& core) {
    return core.state != CoreState::kWithdrawn && !is_revoked(core, keys);
  });
}

std::shared_ptr<const Catalog> OfferedCatalog::of(const std::shared_ptr<const Catalog>& catalog,
                                                  const ServerKeys& keys) {
  if (!keys.statement) {
    return catalog;
  }
  const std::lock_guard lock(mutex_);
  if (source_ != catalog || statement_ != keys.statement->text) {
    Catalog offered = *catalog;
    for (CoreRecord& core : offered.cores) {
      core.state = is_revoked(core, keys) ? CoreState::kWithdrawn : core.state;
    }
    source_ = catalog;
    statement_ = keys.statement->text;
    offered_ = std::make_shared<const Catalog>(std::move(offered));
  }
  return offered_;
}

}  // namespace pleat::server
