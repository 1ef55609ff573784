// Payloads that no table names. A payload is stored before the database hears of it, so a process that is
// killed in between leaves one. One that is less than a day old may belong to a command that is still at
// work.
#pragma once

#include "pleat/server/storage/site.h"

namespace pleat::server {

/// The names in a key: cores/HASH/NAME, inputs/PROJECT-ID/RUN and results/PROJECT/RUN/CLONE/RESULT.
inline constexpr int kInputKeyDepth = 3;
inline constexpr int kResultKeyDepth = 5;

std::vector<std::string> leftover_inputs_and_cores(Site& site, WallTime now);
std::vector<std::string> leftover_results(Site& site, std::int64_t project, WallTime now);

}  // namespace pleat::server
