// Gives out work: the assignment server's and the work server's decisions. All state is in the Site.
#pragma once

#include <optional>
#include <string>

#include "pleat/base/error.h"
#include "pleat/contracts/protocol/exchange.h"
#include "pleat/contracts/unitfile/unit.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

/// Not now, through no fault of the message: the client should ask again.
class Unavailable : public Error {
 public:
  Unavailable(const std::string& reason, std::string remedy, std::optional<Duration> wait = {})
      : Error("{}", reason), remedy(std::move(remedy)), wait(wait) {}

  std::string remedy;
  /// How long asking again is of no use, if that is known.
  std::optional<Duration> wait;
};

struct DispatchLimits {
  /// The units that one host may have at once; 0 for no limit.
  std::int64_t units_per_host = 256;
};

/// Picks a project and a core for a verified request. Commits nothing.
protocol::Exchange assign(Site& site, const protocol::Exchange& request, const DispatchLimits& limits,
                          WallTime now);

struct Issued {
  protocol::Exchange exchange;
  Attempt attempt;
};

/// Commits a unit to the client and builds its payload. A repeat gets the same one, from any server.
Issued issue(Site& site, const protocol::Exchange& assigned, const DispatchLimits& limits, WallTime now);

/// Puts back the units that a server was packing when it died, and that were not asked for again.
void drop_abandoned_claims(Site& site, WallTime now);

/// Timeouts, deadlines and rests that were set while the clock was ahead begin again now.
void undo_clock_lead(Site& site, WallTime now);

/// What the envelopes say of an attempt. It has no unit yet.
Attempt attempt_for(const protocol::Exchange& assigned, WallTime issued);
/// How the unit would go out now.
Recipe recipe_for(const Project& project, const Unit& unit);

/// Removes the files of ended attempts and of processes that died.
void sweep(Site& site, WallTime now);

/// "project 1 (run 0, clone 2, gen 3)"
std::string describe(const Unit& unit);
unitfile::Coordinates coordinates_of(const Unit& unit);

}  // namespace pleat::server
