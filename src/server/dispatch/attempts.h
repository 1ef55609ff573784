// How a unit and an attempt at it are named and recorded.
#pragma once

#include "pleat/contracts/protocol/exchange.h"
#include "pleat/contracts/unitfile/unit.h"
#include "pleat/server/database/records.h"

namespace pleat::server {

/// What the envelopes say of an attempt. It has no unit yet.
Attempt attempt_for(const protocol::Exchange& assigned, WallTime issued);
/// How the unit would go out now.
Recipe recipe_for(const Project& project, const Unit& unit);

/// "project 1 (run 0, clone 2, gen 3)"
std::string describe(const Unit& unit);
unitfile::Coordinates coordinates_of(const Unit& unit);

}  // namespace pleat::server
