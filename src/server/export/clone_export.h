// Brings one clone's exported files up to date.
#pragma once

#include <vector>

#include "pleat/server/storage/site.h"

namespace pleat::server {

/// `units` are the clone's finished generations. `flaw` is told of each thing that keeps the files from being
/// whole.
void export_clone(UnitTables& tables, const PayloadStore& store, const unitfile::Settings& settings,
                  const std::vector<Unit>& units, const fs::path& folder, const Report& progress,
                  const Report& flaw);

/// Throws, naming the unit, if its result is missing.
Fetched fetch_stored_result(const PayloadStore& store, const Unit& unit);

}  // namespace pleat::server
