// Gives out work: the assignment server's and the work server's decisions. All state is in the Site.
#pragma once

#include <string>

#include "pleat/base/error.h"
#include "pleat/protocol/exchange.h"
#include "pleat/server/site.h"

namespace pleat::server {

/// Not now, through no fault of the message: the client should ask again.
class Unavailable : public Error {
 public:
  Unavailable(const std::string& reason, std::string remedy)
      : Error("{}", reason), remedy(std::move(remedy)) {}

  std::string remedy;
};

/// Picks a project and a core for a verified request. Commits nothing.
protocol::Exchange assign(Site& site, const protocol::Exchange& request, WallTime now);

/// Commits a unit to the client and builds its payload, at download_key(). A repeat gets the same one.
protocol::Exchange issue(Site& site, const protocol::Exchange& assigned, WallTime now);

/// Removes the files of expired attempts and of processes that died.
void sweep(Site& site, WallTime now);

/// "project 1 (run 0, clone 2, gen 3)"
std::string describe(const Unit& unit);

}  // namespace pleat::server
