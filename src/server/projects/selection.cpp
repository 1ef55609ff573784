#include "pleat/server/projects/selection.h"

#include <map>

#include "pleat/base/text.h"

namespace pleat::server {
namespace {

std::optional<Range> range_in(std::string_view item) {
  const std::size_t dash = item.find('-');
  const std::optional<int> first = parse_number<int>(trim(item.substr(0, dash)));
  const std::optional<int> last =
      dash == std::string_view::npos ? first : parse_number<int>(trim(item.substr(dash + 1)));
  return first && last && *first <= *last ? std::optional(Range{*first, *last}) : std::nullopt;
}

std::vector<bool> chosen_runs(const std::vector<Run>& runs, const std::string& list) {
  std::vector<bool> chosen(runs.size(), list.empty());
  std::multimap<std::string_view, int> by_name;
  for (const Run& run : runs) {
    by_name.emplace(run.name, run.run);
  }
  const std::vector<std::string> items = by_name.contains(list) ? std::vector{list} : split(list, ",");
  for (const std::string& item : list.empty() ? std::vector<std::string>() : items) {
    const std::optional<Range> range = range_in(item);
    const auto [named, end] = by_name.equal_range(trim(item));
    if (range && range->last < std::ssize(runs)) {
      std::fill(chosen.begin() + range->first, chosen.begin() + range->last + 1, true);
    } else if (named != end && !trim(item).empty()) {
      std::for_each(named, end, [&](const auto& entry) { chosen[entry.second] = true; });
    } else {
      throw NotFound("project {} has no run '{}'. Give names, or numbers from 0 to {}", runs.front().project,
                     printable(trim(item), 80), runs.size() - 1);
    }
  }
  if (std::count(chosen.begin(), chosen.end(), true) == 0) {
    throw UsageError("--run must list numbers or names, not '{}'", printable(list, 80));
  }
  return chosen;
}

}  // namespace

std::vector<Range> parse_ranges(std::string_view name, std::string_view text) {
  std::vector<Range> given;
  for (const std::string& item : split(text, ", \t\r\n")) {
    const std::optional<Range> range = range_in(item);
    if (!range) {
      throw UsageError("{} must be numbers from 0 and ranges, as in 0-3,7, but it has '{}'", name,
                       printable(item, 40));
    }
    given.push_back(*range);
  }
  if (given.empty() && !text.empty()) {
    throw UsageError("{} lists nothing", name);
  }
  std::ranges::sort(given, {}, &Range::first);
  std::vector<Range> merged;
  for (const Range& range : given) {
    if (!merged.empty() && range.first - 1 <= merged.back().last) {
      merged.back().last = std::max(merged.back().last, range.last);
    } else {
      merged.push_back(range);
    }
  }
  return merged;
}

std::vector<ChosenRun> select_clones(std::vector<Run> runs, const Selection& selection) {
  const std::vector<Range> listed = parse_ranges("--clone", selection.clones);
  const std::vector<bool> is_chosen = chosen_runs(runs, selection.runs);
  std::vector<ChosenRun> chosen;
  int most_clones = 0;
  for (Run& run : runs) {
    if (!is_chosen[run.run]) {
      continue;
    }
    most_clones = std::max(most_clones, run.clones);
    std::vector<Range> clones;
    for (const Range& range : listed.empty() ? std::vector<Range>(1) : listed) {
      if (range.first < run.clones) {
        clones.push_back({range.first, std::min(range.last, run.clones - 1)});
      }
    }
    if (!clones.empty()) {
      chosen.push_back({std::move(run), std::move(clones)});
    }
  }
  if (!listed.empty() && listed.back().last >= most_clones) {
    throw NotFound("there is no clone {}: those runs have them from 0 to {}", listed.back().last,
                   most_clones - 1);
  }
  return chosen;
}

}  // namespace pleat::server
