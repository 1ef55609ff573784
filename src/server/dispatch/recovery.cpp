// What puts the records right after a restore, or after a clock that was ahead.
#include "recovery.h"

#include "pleat/base/json.h"
#include "pleat/base/log.h"

#include "attempts.h"
#include "matching.h"

namespace pleat::server {
namespace {

/// Each costs a packing.
constexpr int kMostSeedsTried = 16;

/// The key that sealed the unit may be gone. A server of version 0.1.0 did not name the signature.
unitfile::Seal seal_named_in(const protocol::Exchange& exchange) {
  return decode_json(exchange.message(), "the message", [&](const Json& json) {
    const Json& envelope = json.at("wu");
    return unitfile::Seal{exchange.work().value().seal, envelope.value("certificate", ""),
                          envelope.value("intermediate", "")};
  });
}

}  // namespace

// The envelopes name the unit, but not the state that it began with. The restored server may have another
// result for the generation before, or other inputs under the project's number, and to join such a result on
// would break the trajectory. Only packing the unit again, to the signed hash, proves that it belongs.
std::optional<Holding> adopt_attempt(Database& database, UnitPacker& packer, Keyring& keyring,
                                     const protocol::Exchange& exchange, Terms terms) {
  const protocol::Work& work = exchange.work().value();
  const std::optional<Unit> unit =
      database.units.find(exchange.assignment().value().project, work.run, work.clone, work.gen);
  // An attempt that is known but has no unit was for one that has been invalidated.
  if (!unit || unit->state == UnitState::kDone || database.attempts.find(exchange.unit_id())) {
    return std::nullopt;
  }
  const Project project = database.catalog.required_project(unit->project);
  Attempt attempt = attempt_for(exchange, work.time);
  attempt.unit = unit->id;
  attempt.sha256 = work.sha256;
  if (terms == Terms::kCapped) {
    attempt.is_capped = true;
    attempt.expires = std::min(attempt.expires, work.time + project.deadline);
  }
  const std::vector<std::string> features =
      assigned_features(*database.catalog.current(), *exchange.assignment());
  const unitfile::Seal seal = seal_named_in(exchange);
  const std::optional<protocol::Signer> signer =
      seal.signature.empty() ? std::optional(keyring.work_signer(seal.certificate)) : std::nullopt;
  // Failures, which change the seed and drop the checkpoint, may have been lost too, or have come since.
  std::vector<Unit> starts{*unit};
  if (!unit->resume_key.empty()) {
    starts.push_back(*unit);
    starts.back().resume_key.clear();
    starts.back().resume_step = 0;
  }
  for (Unit& start : starts) {
    const int fewest = std::max(0, unit->failures - kMostSeedsTried / 2);
    for (start.failures = fewest; start.failures < fewest + kMostSeedsTried; ++start.failures) {
      attempt.recipe = recipe_for(project, start, features);
      if (signer ? packer.pack(*unit, *signer, attempt) : packer.pack_with(*unit, seal, attempt)) {
        database.hosts.add({attempt.client_id, attempt.user});
        database.attempts.add(attempt);
        log::info("{} went to {} after the backup was made, and is still wanted", describe(*unit),
                  attempt.user);
        return database.attempts.holding(attempt.id);
      }
    }
  }
  return std::nullopt;
}

void undo_clock_lead(Database& database, const ServerKeys& keys, WallTime now) {
  // Such a clock is itself far behind.
  if (now < keys.not_before) {
    return;
  }
  const std::shared_ptr<const Catalog> catalog = database.catalog.current();
  for (const Project& project : catalog->projects) {
    if (const int units = database.units.restart_timeouts(project, now); units > 0) {
      log::warning("{} units of project {} went out while the clock was ahead, so their timeouts start now",
                   units, project.id);
    }
  }
  database.attempts.restart_deadlines(now);
  for (const Host& host : database.hosts.resting_past(now + kClockSlack)) {
    if (host.rests_until > now + rest_after(host.strikes()) + kClockSlack) {
      database.hosts.shorten_rest(host.client_id, now + rest_after(host.strikes()));
    }
  }
}

}  // namespace pleat::server
