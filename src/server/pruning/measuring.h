// Records how large each payload is, once, so that a project's size is a sum in the database.
#pragma once

#include "pleat/server/storage/site.h"

namespace pleat::server {

/// Of every project, those that have come since the last time, for up to a few seconds. It logs its failure,
/// since a size is never worth failing for.
void measure_new_payloads(Database& database, const PayloadStore& store, WallTime now);
/// All that have no record, however long that takes.
void measure_project(Database& database, const PayloadStore& store, std::int64_t project, WallTime now);

}  // namespace pleat::server
