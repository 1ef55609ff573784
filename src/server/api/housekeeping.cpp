#include "housekeeping.h"

#include "pleat/base/log.h"

#include "dispatch/recovery.h"
#include "management/uploaded_inputs.h"
#include "pruning/leftovers.h"
#include "pruning/measuring.h"

namespace pleat::server {
namespace {

constexpr int kRoundsPerSweep = 12;

void keep_certificates(Keyring& keyring, const PayloadStore& store) {
  if (!keyring.renewal_is_due(wall_now())) {
    return;
  }
  // Other processes on this folder have the same thought at the same time.
  const io::FileLock lock = store.lock("renewal");
  if (keyring.renewal_is_due(wall_now()) && !keyring.renew_alike(wall_now())) {
    log::warning(
        "The certificates end on {}. Run pleat-server renew where the root's key is, and copy "
        "keys/servers.pem here",
        format_iso(keyring.server_keys()->not_after));
  } else {
    log::info("Renewed the certificates until {}", format_iso(keyring.server_keys()->not_after));
  }
}

void attempt_chore(const char* what, const std::function<void()>& chore) {
  try {
    chore();
  } catch (const std::exception& error) {
    log::error("Cannot {}: {}", what, error.what());
  }
}

}  // namespace

void do_chores(Site& site, WorkRoutes& routes, int round) {
  attempt_chore("look for units that were never sent",
                [&] { drop_abandoned_claims(site.database, wall_now()); });
  attempt_chore("look for times that lie in the future",
                [&] { undo_clock_lead(site.database, *site.keyring.server_keys(), wall_now()); });
  if (round % kRoundsPerSweep == 0) {
    attempt_chore("renew the certificates", [&] { keep_certificates(site.keyring, site.store); });
    attempt_chore("remove old files", [&] {
      site.store.sweep_scratch();
      routes.sweep(wall_now());
      sweep_pieces(site.database.pieces, site.store, wall_now());
      for (const std::string& key : leftover_inputs_and_cores(site, wall_now())) {
        log::info("Removing {}, which a command that was cut short left behind", site.store.where(key));
        site.store.discard(key);
      }
    });
  }
  measure_new_payloads(site.database, site.store, wall_now());
}

}  // namespace pleat::server
