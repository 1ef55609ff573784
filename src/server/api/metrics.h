// /metrics, in Prometheus's text format. It shows a project only by its number.
#pragma once

#include <array>
#include <map>

#include "pleat/server/api/service.h"

#include "overview.h"

namespace pleat::server {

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

std::string project_metrics(const Overview& overview);
/// Of this server's disk, TLS certificate and connections.
std::string process_metrics(const fs::path& folder, const ServiceOptions& options,
                            const net::ConnectionCounts& connections);

}  // namespace pleat::server
