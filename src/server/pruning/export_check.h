// Finds out which results an export holds in full, so that the server's copies may go.
#pragma once

#include "pleat/server/export/result_source.h"

namespace pleat::server {

/// Throws unless `out` is this project's export, with every recorded atom and no change to the frames.
void require_plain_export(ResultSource& source, const fs::path& out);
/// How many of the clone's first generations it holds. It reads every byte of them, and throws if one is not
/// as it was exported.
std::size_t generations_held(const fs::path& out, const unitfile::Settings& settings, int run, int clone,
                             const CloneHistory& history);

}  // namespace pleat::server
