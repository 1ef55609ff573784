#include "project_health.h"

#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/server/cores/cores.h"

namespace pleat::server {
namespace {

/// So many failures since the latest result make a project a failing one.
constexpr int kFailuresInARow = 3;
constexpr std::size_t kLongestCause = 300;

}  // namespace

ProjectHealth health_of(Database& database, const ServerKeys& keys, const Project& project,
                        const UnitCounts& counts, WallTime now) {
  ProjectHealth health{.storage = database.storage.use(project.id, now)};
  if (project.state != ProjectState::kActive || counts.waiting + counts.running + counts.failed == 0) {
    return health;
  }
  const std::optional<Unit> latest = database.units.latest_done(project.id, now + kClockSlack);
  const std::vector<Failure> failures = database.hosts.failures(project.id, kFailuresInARow);
  const auto mark = [&](Condition condition, std::string reason) {
    health.condition = condition;
    health.reason = std::move(reason);
  };
  const WallTime since = latest ? latest->made.time : health.storage.since.value_or(now);
  if (counts.waiting + counts.running == 0) {
    mark(Condition::kStuck, "every unit that is left has been given up");
  } else if (std::ssize(failures) == kFailuresInARow &&
             (!latest || failures.back().time > latest->made.time)) {
    mark(Condition::kFailing, fmt::format("its last {} units have all failed", kFailuresInARow));
  } else if (!has_usable_core(*database.catalog.current(), keys)) {
    mark(Condition::kStuck, "the lab offers no core");
  } else if (counts.running == 0 && now - since > project.timeout) {
    mark(Condition::kStuck,
         fmt::format("no host has a unit, and none has finished one for {}", format_duration(now - since)));
  }
  for (const Failure& failure : failures) {
    const std::string cause = printable(failure.reason, kLongestCause);
    if (health.condition != Condition::kSound && (counts.failed > 0 || !latest || failure.time > since) &&
        std::ranges::count(health.causes, cause) == 0) {
      health.causes.push_back(cause);
    }
  }
  return health;
}

}  // namespace pleat::server
