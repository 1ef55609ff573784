// The status page and /metrics. Neither shows a project that needs a key by more than its number, nor any
// secret.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "pleat/server/storage/site.h"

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
  std::vector<Standing> users;
  std::vector<Standing> teams;
};

/// Counts on a connection of its own and reuses the answer for a while, so that visitors cannot slow the
/// work.
class OverviewCache {
 public:
  explicit OverviewCache(Site& site) : site_(site) {}
  std::shared_ptr<const Overview> get();

 private:
  Site& site_;
  std::mutex mutex_;
  std::unique_ptr<Database> database_;
  std::shared_ptr<const Overview> latest_;
  MonoTime stale_at_;
};

/// What this process has answered. Safe from any thread.
class RequestMetrics {
 public:
  void record(const std::string& route, int status, std::chrono::duration<double> time);
  std::string text();

 private:
  static constexpr std::array kBoundsSeconds{0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0};

  struct Route {
    std::map<int, std::int64_t> by_status;
    std::array<std::int64_t, kBoundsSeconds.size()> within{};
    std::int64_t count = 0;
    double seconds = 0;
  };

  std::mutex mutex_;
  std::map<std::string, Route> routes_;
};

/// Needs no script, and no file but itself.
std::string status_page(const Overview& overview);
/// In Prometheus's text format.
std::string project_metrics(const Overview& overview);

}  // namespace pleat::server
