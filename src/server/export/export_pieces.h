// One generation's share of each exported file. Its steps are made to count from the first generation.
#pragma once

#include <cstdint>
#include <string>

#include "pleat/contracts/unitfile/settings.h"

#include "formats/trajectory.h"

namespace pleat::server {

/// Times need no change: each generation starts at the time at which the one before it ended.
void write_frames(const archive::Member& file, const TrajectoryFormat& format, std::int64_t step_offset,
                  Sink& output);

/// Throws unless the table has a header and the rows that are due. Returns the header, as a line to write.
std::string checked_globals_header(const archive::Member& file, const unitfile::Settings& settings);
/// A later generation's row for step 0 is left out if the one before it ended with that row.
void write_globals(const Content& table, const unitfile::Settings& settings, int gen, Sink& output);

inline constexpr const char* kStretchesHeader = "gen,after_step,last_step,kernels,platform,precision\n";
std::string stretch_rows(const archive::Member& file, int gen, std::int64_t unit_steps);

}  // namespace pleat::server
