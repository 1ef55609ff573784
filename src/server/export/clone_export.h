// Brings one clone's exported files up to date.
#pragma once

#include "pleat/server/export/result_source.h"

#include "run_frames.h"

namespace pleat::server {

/// `flaw` is told of each thing that keeps the files from being whole.
void export_clone(ResultSource& source, RunFrames& frames, const CloneHistory& history,
                  const fs::path& folder, const Report& progress, const Report& flaw);

}  // namespace pleat::server
