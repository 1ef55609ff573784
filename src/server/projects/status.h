// What the researcher reads about a lab, in plain text.
#pragma once

#include <string>
#include <vector>

#include "pleat/server/projects/selection.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

std::string status_text(Site& site, WallTime now);
/// A line for each chosen run, and one for each of its clones unless all runs are chosen.
std::string runs_text(Database& database, std::int64_t project, const Selection& selection, WallTime now);
std::string hosts_text(HostTables& hosts, WallTime now);
/// The project's latest failures, one a line.
std::string failures_text(Site& site, std::int64_t project, int limit);
/// Writes what each failure's client said, and its logs.
void write_failure_logs(Site& site, const std::vector<Failure>& failures, Sink& output);

}  // namespace pleat::server
