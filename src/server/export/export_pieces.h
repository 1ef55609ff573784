// One generation's share of each exported file. Its steps are made to count from the first generation.
#pragma once

#include <cstdint>
#include <string>

#include "pleat/contracts/unitfile/settings.h"

#include "formats/trajectory.h"

namespace pleat::server {

/// The steps that a generation's table has rows for.
struct TableSteps {
  std::int64_t first = 0;
  std::int64_t interval = 0;
  std::int64_t unit_steps = 0;
};

/// Throws unless the table has a header and the rows that are due. Returns the header, as a line to write.
std::string checked_table_header(const archive::Member& file, const TableSteps& steps);
/// A later generation's row for step 0 is left out if the one before it ended with that row.
void write_table(const Content& table, const TableSteps& steps, int gen, Sink& output);

inline constexpr const char* kStretchesHeader = "gen,after_step,last_step,kernels,platform,precision\n";
std::string stretch_rows(const archive::Member& file, int gen, std::int64_t unit_steps);

}  // namespace pleat::server
