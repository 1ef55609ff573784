// The server's records as the API, status --json and an export show them.
#pragma once

#include "pleat/base/json.h"
#include "pleat/server/export/result_source.h"

namespace pleat::server {

/// With its counts of units, but without its key.
Json project_json(Database& database, const Project& project, WallTime now);
/// What never changes about a run.
Json origin_json(const Run& run);
Json run_json(const Run& run);
Json clone_json(const CloneProgress& progress, WallTime now);
Json history_json(const CloneHistory& history);
Json host_json(const HostSummary& summary, WallTime now);
Json failure_json(const Failure& failure);

// These read back as much as an export needs.
Run run_from_json(const Json& json);
CloneHistory history_from_json(const Json& json, const Unit& clone);

int finished_gens(const CloneProgress& progress);
/// finished, failed, running, stopped or waiting.
std::string_view clone_state(const CloneProgress& progress, WallTime now);
/// banned, resting or active.
std::string_view host_state(const Host& host, WallTime now);

}  // namespace pleat::server
