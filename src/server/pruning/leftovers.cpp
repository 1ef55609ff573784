#include "leftovers.h"

namespace pleat::server {
namespace {

constexpr std::chrono::days kLongestCommand{1};

/// The store is listed before the database is asked, so that nothing that is added in between is missed.
std::vector<std::string> unnamed_among(const std::vector<std::pair<std::string, WallTime>>& stored,
                                       const std::set<std::string>& named, WallTime now) {
  std::vector<std::string> keys;
  for (const auto& [key, time] : stored) {
    if (time < now - kLongestCommand && !named.contains(key)) {
      keys.push_back(key);
    }
  }
  return keys;
}

}  // namespace

std::vector<std::string> leftover_inputs_and_cores(Site& site, WallTime now) {
  auto stored = site.store.list("inputs", kInputKeyDepth);
  std::ranges::move(site.store.list("cores", kInputKeyDepth), std::back_inserter(stored));
  return unnamed_among(stored, site.database.storage.input_and_core_keys(), now);
}

std::vector<std::string> leftover_results(Site& site, std::int64_t project, WallTime now) {
  const auto stored = site.store.list(fmt::format("results/{}", project), kResultKeyDepth);
  std::set<std::string> named;
  site.database.transaction([&] { named = site.database.storage.result_keys(project); },
                            Transaction::kSnapshot);
  return unnamed_among(stored, named, now);
}

}  // namespace pleat::server
