// A thief can sign anything with a revoked key, so the envelopes count only where the database shows that
// this lab gave out that very assignment and unit.
//
// A restore forgets the units that went out after the backup. Such a unit counts if the lab would have sent
// the same bytes and core to that client, and then on no better terms than the project's: an honest client
// has folded the right thing, and a thief gains only what asking for work would have given. That holds only
// for units from before the restore, and only for one deadline after it.
#include "revoked_envelopes.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/server/cores/cores.h"

#include "dispatch/recovery.h"

namespace pleat::server {
namespace {

bool may_be_forgotten(const Catalog& catalog, const protocol::Exchange& exchange, WallTime now) {
  const protocol::Assignment& assignment = exchange.assignment().value();
  const Project* project = catalog.find(assignment.project);
  const WallTime restored = catalog.site.restored;
  if (project == nullptr || std::max(assignment.time, exchange.work().value().time) > restored ||
      now > restored + project->deadline) {
    return false;
  }
  return project->key == 0 || project->key == exchange.request().project_key;
}

/// There is then nothing to save.
bool reports_no_work(const protocol::Exchange& exchange) {
  return exchange.results() && (exchange.results()->status == protocol::ResultStatus::kFailed ||
                                exchange.results()->status == protocol::ResultStatus::kDumped);
}

}  // namespace

Authenticity prove_envelopes(Database& database, UnitPacker& packer, Keyring& keyring,
                             const protocol::Exchange& exchange, WallTime now) {
  std::optional<Attempt> attempt = database.attempts.find(exchange.unit_id());
  const std::shared_ptr<const Catalog> catalog = database.catalog.current();
  if (!attempt && exchange.work() && !reports_no_work(exchange) &&
      may_be_forgotten(*catalog, exchange, now)) {
    if (std::ranges::count(catalog->cores, exchange.assignment()->core.sha256, &CoreRecord::sha256) == 0) {
      // Until the lab has published again, it has not said which cores it trusts.
      const bool may_come = exchange.results() || !has_usable_core(*catalog, *keyring.server_keys());
      return may_come ? Authenticity::kLacksCore : Authenticity::kUnproven;
    }
    adopt_attempt(database, packer, keyring, exchange, Terms::kCapped);
    attempt = database.attempts.find(exchange.unit_id());
  }
  if (!attempt) {
    return Authenticity::kUnproven;
  }
  if (attempt->assignment_sha256 != crypto::sha256(exchange.assignment_json())) {
    return Authenticity::kForged;
  }
  return !exchange.work() || exchange.work()->sha256 == attempt->sha256 ? Authenticity::kGenuine
                                                                        : Authenticity::kUnproven;
}

}  // namespace pleat::server
