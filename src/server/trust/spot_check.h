// Has another host compute the energies of a result's last state again.
#pragma once

#include <vector>

#include "pleat/server/database/database.h"
#include "pleat/server/storage/run_cache.h"

#include "results/settlement.h"

namespace pleat::server {

/// Inside the transaction that finishes the unit: draws lots for a check of its result.
void consider_spot_check(Database& database, const Unit& unit);

/// The inputs of a unit of one step that moves nothing. They do not give the answer away.
std::vector<archive::Member> spot_check_files(const PayloadStore& store, const RunFacts& facts,
                                              const Unit& unit, const Recipe& recipe);

/// Takes what a host has brought back for a check. `payload` is empty for a dump.
Settled settle_spot_check(Database& database, RunCache& runs, const PayloadStore& store,
                          const Submission& submission, const Content& payload);

/// What a core must read, beyond a project's own XML, to make a check.
std::vector<std::string> spot_check_terms();

}  // namespace pleat::server
