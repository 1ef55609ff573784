#include "metrics.h"

#include "pleat/base/prometheus.h"

namespace pleat::server {

using prometheus::label;

std::string project_metrics(const Overview& overview) {
  prometheus::Exposition out;
  out.begin("units", "Units by state");
  for (const auto& [project, counts, last_hour, last_day] : overview.projects) {
    for (const auto& [state, count] : {std::pair("waiting", counts.waiting),
                                       {"running", counts.running},
                                       {"done", counts.done},
                                       {"failed", counts.failed},
                                       {"stopped", counts.stopped}}) {
      out.add({label("project", std::to_string(project.id)), label("state", state)}, count);
    }
  }
  const auto for_projects = [&](const char* name, const char* help, auto value) {
    out.begin(name, help);
    for (const ProjectProgress& progress : overview.projects) {
      out.add({label("project", std::to_string(progress.project.id))}, value(progress));
    }
  };
  for_projects("units_planned", "The generations of all clones together",
               [](const ProjectProgress& progress) { return progress.project.planned_units; });
  for_projects("units_done_last_hour", "Units finished in the last hour",
               [](const ProjectProgress& progress) { return progress.last_hour; });
  for_projects("project_active", "0 if the project is paused or retired",
               [](const ProjectProgress& progress) {
                 return progress.project.state == ProjectState::kActive ? 1 : 0;
               });
  const auto health = [&](const ProjectProgress& progress) {
    return overview.health.at(progress.project.id);
  };
  for_projects("project_failing", "1 if the project's latest units have all failed",
               [&](const ProjectProgress& progress) {
                 return health(progress).condition == Condition::kFailing ? 1 : 0;
               });
  for_projects("project_stuck", "1 if the project is active and cannot go on",
               [&](const ProjectProgress& progress) {
                 return health(progress).condition == Condition::kStuck ? 1 : 0;
               });
  for_projects("project_stored_bytes", "The project's inputs, results and logs",
               [&](const ProjectProgress& progress) { return health(progress).storage.bytes; });
  out.begin("hosts", "Hosts that finished a unit in the last day");
  out.add({}, overview.hosts);
  out.begin("certificate_expiry_timestamp_seconds", "When this server's certificates end");
  out.add({}, overview.certificates_end.time_since_epoch() / std::chrono::seconds(1));
  return out.text();
}

std::string process_metrics(const fs::path& folder, const ServiceOptions& options,
                            const net::ConnectionCounts& connections) {
  prometheus::Exposition out;
  const fs::space_info disk = fs::space(folder / "payloads");
  out.begin("disk_size_bytes", "The file system that holds this server's payloads");
  out.add({}, disk.capacity);
  out.begin("disk_free_bytes", "What is free of it");
  out.add({}, disk.available);
  if (options.tls_expiry) {
    out.begin("tls_certificate_expiry_timestamp_seconds",
              "When the TLS certificate that is being served ends");
    out.add({}, options.tls_expiry->time_since_epoch() / std::chrono::seconds(1));
  }
  out.begin("connections", "Connections that are open");
  out.add({}, connections.open.load());
  out.begin("connections_dropped_total", "Connections that were closed or turned away for a limit");
  out.add({}, connections.dropped.load());
  return out.text();
}

void RequestMetrics::record(const std::string& route, int status, std::chrono::duration<double> time) {
  const std::lock_guard lock(mutex_);
  Route& entry = routes_[route];
  ++entry.by_status[status];
  ++entry.count;
  entry.seconds += time.count();
  for (std::size_t i = 0; i < kBoundsSeconds.size(); ++i) {
    entry.within[i] += time.count() <= kBoundsSeconds[i] ? 1 : 0;
  }
}

std::string RequestMetrics::text() {
  const std::lock_guard lock(mutex_);
  prometheus::Exposition out;
  out.begin("requests_total", "Requests that this process has answered");
  for (const auto& [name, route] : routes_) {
    for (const auto& [status, count] : route.by_status) {
      out.add({label("route", name), label("status", std::to_string(status))}, count);
    }
  }
  out.begin("request_seconds", "From a request's header to its reply's", "histogram");
  for (const auto& [name, route] : routes_) {
    for (std::size_t i = 0; i < kBoundsSeconds.size(); ++i) {
      out.add({label("route", name), label("le", fmt::format("{}", kBoundsSeconds[i]))}, route.within[i],
              "_bucket");
    }
    out.add({label("route", name), label("le", "+Inf")}, route.count, "_bucket");
    out.add({label("route", name)}, route.seconds, "_sum");
    out.add({label("route", name)}, route.count, "_count");
  }
  return out.text();
}

}  // namespace pleat::server
