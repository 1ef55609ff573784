// Runs and clones, as a researcher lists them.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/server/database/queries.h"

namespace pleat::server {

/// Reads such as "0-3, 7". They come out ascending and apart. Throws a UsageError about the option `name`.
std::vector<Range> parse_ranges(std::string_view name, std::string_view text);

/// An empty member chooses all.
struct Selection {
  /// Numbers, ranges and names, with commas between them.
  std::string runs;
  /// Numbers and ranges.
  std::string clones;
};

struct ChosenRun {
  Run run;
  /// All of these exist.
  std::vector<Range> clones;

  bool has(int clone) const {
    return std::ranges::any_of(
        clones, [&](const Range& range) { return range.first <= clone && clone <= range.last; });
  }
};

/// `runs` are all of one project's. Throws NotFound for a run that it lacks, or a clone that every chosen run
/// does.
std::vector<ChosenRun> select_clones(std::vector<Run> runs, const Selection& selection);

}  // namespace pleat::server
