// How a unit and an attempt at it are named and recorded.
#pragma once

#include "pleat/contracts/protocol/exchange.h"
#include "pleat/contracts/unitfile/unit.h"
#include "pleat/server/database/queries.h"
#include "pleat/server/database/records.h"

namespace pleat::server {

/// What the envelopes say of an attempt. It has no unit yet.
Attempt attempt_for(const protocol::Exchange& assigned, WallTime issued);
/// Those of the assignment's core.
std::vector<std::string> assigned_features(const Catalog& catalog, const protocol::Assignment& assignment);
/// How the unit would go out now, to a core with those features.
Recipe recipe_for(const Project& project, const Unit& unit, const std::vector<std::string>& features);

using protocol::host_id;
/// "Ada (host 0123456789abcdef)"
std::string describe_host(const std::string& user, const std::string& client_id);

/// "project 1 (run 0, clone 2, gen 3)"
std::string describe(const Unit& unit);
unitfile::Coordinates coordinates_of(const Unit& unit);

}  // namespace pleat::server
