#include "engine/graph_trial.h"

#include <algorithm>

namespace pleat::fast {
namespace {

/// A graph's first launch is slow, and another program may delay any.
constexpr std::size_t kTimesNeeded = 7;

}  // namespace

void GraphTrial::record(std::size_t plan, float milliseconds) {
  if (is_decided()) {
    return;
  }
  std::vector<float>& times = candidates_.at(plan).milliseconds;
  times.insert(std::ranges::upper_bound(times, milliseconds), milliseconds);
  const auto has_enough = [](const Candidate& each) { return each.milliseconds.size() >= kTimesNeeded; };
  if (std::ranges::all_of(candidates_, has_enough)) {
    const auto median = [](const Candidate& each) { return each.milliseconds[each.milliseconds.size() / 2]; };
    std::swap(candidates_.front(), *std::ranges::min_element(candidates_, {}, median));
    candidates_.resize(1);
  }
}

}  // namespace pleat::fast
