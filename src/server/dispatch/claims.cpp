#include "claims.h"

#include "pleat/base/log.h"

#include "attempts.h"

namespace pleat::server {
namespace {

/// A claim that is still not packed after this long was left by a server that died.
constexpr std::chrono::minutes kLongestPacking{10};
constexpr std::chrono::minutes kTimeAside{5};

/// What becomes of the unit of a claim that is dropped. One that cannot be packed must not keep its place at
/// the head of the queue. Nor is it given up, since its files may come back.
enum class Fate { kQueued, kQueuedWithoutCheckpoint, kSetAside };

/// A full disk or an outage stops every unit alike.
bool is_about_the_unit(const std::exception& failure) {
  const auto* system = dynamic_cast<const SystemError*>(&failure);
  return system == nullptr || system->code() == ENOENT;
}

bool packs_without_checkpoint(UnitPacker& packer, Holding claim, const ServerKeys& keys) {
  if (std::exchange(claim.attempt.recipe.resume_key, "").empty()) {
    return false;
  }
  try {
    packer.pack(claim.unit, keys.work, claim.attempt);
  } catch (const std::exception&) {
    return false;
  }
  packer.discard(claim.attempt);
  return true;
}

void put_back(Database& database, Unit unit, const Attempt& claim, Fate fate) {
  unit.state = UnitState::kWaiting;
  // A late upload may have replaced the checkpoint, and removed its files while they were being packed.
  if (fate == Fate::kQueuedWithoutCheckpoint && unit.resume_key == claim.recipe.resume_key) {
    log::warning("The checkpoint of {} cannot be packed, so the unit starts again", describe(unit));
    unit.resume_key.clear();
    unit.resume_step = 0;
  } else if (fate == Fate::kSetAside) {
    log::error("Cannot pack {}, so it is set aside for {}. If a file is missing, put it back from a backup",
               describe(unit), format_duration(kTimeAside));
    unit.state = UnitState::kRunning;
    unit.holder.clear();
    unit.reissue_at = wall_now() + kTimeAside;
  }
  database.units.update(unit);
}

/// Seals the claim if it is packed and still stands, and otherwise forgets it and puts its unit back. Returns
/// the sealed attempt, if there is one then.
std::optional<Attempt> seal_or_drop(Database& database, const Attempt& claim, Fate fate) {
  std::optional<Attempt> sealed;
  database.transaction([&] {
    const std::optional<Holding> found = database.attempts.holding(claim.id, Read::kForUpdate);
    if (found && !found->attempt.sha256.empty()) {
      sealed = found->attempt;
    } else if (!claim.sha256.empty() && database.attempts.seal(claim)) {
      sealed = claim;
    } else if (found && found->attempt.issued == claim.issued) {
      if (found->unit.holder == claim.id) {
        put_back(database, found->unit, claim, fate);
      }
      database.attempts.remove(claim.id);
    }
  });
  return sealed;
}

}  // namespace

Attempt complete_claim(Database& database, UnitPacker& packer, const Holding& claim, const ServerKeys& keys) {
  Attempt attempt = claim.attempt;
  std::exception_ptr failure;
  Fate fate = Fate::kQueued;
  try {
    packer.pack(claim.unit, keys.work, attempt);
  } catch (const std::exception& error) {
    failure = std::current_exception();
    if (is_about_the_unit(error)) {
      fate = packs_without_checkpoint(packer, claim, keys) ? Fate::kQueuedWithoutCheckpoint : Fate::kSetAside;
    }
  }
  // Another server may have answered a repeat of this request.
  const std::optional<Attempt> settled = seal_or_drop(database, attempt, fate);
  if (!settled || settled->sha256 != attempt.sha256) {
    packer.discard(attempt);
  }
  if (!settled && failure) {
    std::rethrow_exception(failure);
  }
  if (!settled || settled->unit != attempt.unit) {
    throw Unavailable("the unit changed while it was being packed", kAskAgain);
  }
  log::info("Sent {}{} to {}{}", attempt.recipe.is_check ? "a spot check of " : "", describe(claim.unit),
            attempt.user,
            claim.unit.resume_step > 0 ? fmt::format(", to go on from step {}", claim.unit.resume_step) : "");
  return *settled;
}

void drop_abandoned_claims(Database& database, WallTime now) {
  for (const Attempt& attempt : database.attempts.unsealed(now - kLongestPacking)) {
    seal_or_drop(database, attempt, Fate::kQueued);
  }
}

}  // namespace pleat::server
