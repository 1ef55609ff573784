// Takes a project's trajectories and tables out.
#pragma once

#include <string>

#include "pleat/server/export/result_source.h"
#include "pleat/server/projects/selection.h"

namespace pleat::server {

/// What is done to the frames.
struct FrameOptions {
  /// "solute", or a list of the system's atoms. Empty for all that were recorded.
  std::string atoms;
  /// Make the molecules whole, and centre them.
  bool whole = false;
};

/// Joins each chosen clone's finished generations into OUT/runR/cloneC.xtc and the files that docs/export.md
/// lists. Adds only what an earlier export to `out` lacks, and cuts off what has been invalidated since. If a
/// file cannot be made whole, it does the others and then throws.
void export_project(ResultSource& source, const Selection& selection, const FrameOptions& options,
                    const fs::path& out, const Report& report);

/// Copies the files of a finished unit into `out`.
void copy_unit_files(ResultSource& source, const Unit& unit, const fs::path& out);

}  // namespace pleat::server
