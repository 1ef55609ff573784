// The numbers behind the status page and /metrics.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "pleat/server/database/database.h"
#include "pleat/server/storage/keyring.h"

#include "leaderboard.h"
#include "projects/project_health.h"

namespace pleat::server {

struct ProjectProgress {
  Project project;
  UnitCounts counts;
  std::int64_t last_hour = 0;
  std::int64_t last_day = 0;
};

struct Overview {
  WallTime time;
  std::string url;
  std::string fingerprint;
  WallTime certificates_end;
  std::vector<ProjectProgress> projects;
  /// Those that finished a unit in the last day.
  std::int64_t hosts = 0;
  Leaderboard users;
  Leaderboard teams;
  /// By project.
  std::map<std::int64_t, ProjectHealth> health;
};

/// Counts on a connection of its own and reuses the answer for a while, so that visitors cannot slow the
/// work.
class OverviewCache {
 public:
  OverviewCache(std::string database_location, Keyring& keyring)
      : location_(std::move(database_location)), keyring_(keyring) {}
  std::shared_ptr<const Overview> get();

 private:
  std::string location_;
  Keyring& keyring_;
  std::mutex mutex_;
  std::unique_ptr<Database> database_;
  std::shared_ptr<const Overview> latest_;
  MonoTime stale_at_;
};

}  // namespace pleat::server
