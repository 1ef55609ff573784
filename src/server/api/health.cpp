#include "health.h"

#include "pleat/base/json.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"

namespace pleat::server {
namespace {

constexpr std::uint64_t kLeastFreeBytes = 256 * limits::kMiB;

bool database_answers(Database& database) {
  try {
    database.catalog.current();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

net::ServerReply health_reply(Site& site, const ServiceOptions& options, WallTime now) {
  std::vector<std::string> faults;
  if (!database_answers(site.database)) {
    faults.emplace_back("the database does not answer");
  }
  if (const std::shared_ptr<const ServerKeys> keys = site.keyring.server_keys();
      now < keys->not_before || now >= keys->not_after) {
    faults.push_back(fmt::format("the server's certificates are valid only from {} to {}",
                                 format_iso(keys->not_before), format_iso(keys->not_after)));
  }
  if (options.tls_expiry && now >= *options.tls_expiry) {
    faults.push_back("the TLS certificate expired on " + format_iso(*options.tls_expiry));
  }
  if (const std::uint64_t free = fs::space(site.store.locate("")).available; free < kLeastFreeBytes) {
    faults.push_back(fmt::format("the disk has only {} free", format_size(free)));
  }
  net::ServerReply reply(faults.empty() ? 200 : 503, "text/plain; charset=utf-8",
                         (faults.empty() ? "ok" : join(faults, "\n")) + "\n");
  reply.headers["Cache-Control"] = "no-store";
  return reply;
}

net::ServerReply status_reply(const Overview& overview) {
  Json projects = Json::array();
  for (const ProjectProgress& progress : overview.projects) {
    const Project& project = progress.project;
    const ProjectHealth& health = overview.health.at(project.id);
    const bool open = project.key == 0;
    projects.push_back({{"id", project.id},
                        {"title", open ? project.title : ""},
                        {"state", kProjectStateNames.of(project.state)},
                        {"condition", kConditionNames.of(health.condition)},
                        {"reason", health.reason},
                        {"causes", open ? health.causes : std::vector<std::string>()},
                        {"waiting", progress.counts.waiting},
                        {"running", progress.counts.running},
                        {"done", progress.counts.done},
                        {"failed", progress.counts.failed},
                        {"planned", project.planned_units},
                        {"done_last_hour", progress.last_hour},
                        {"done_last_day", progress.last_day},
                        {"stored_bytes", health.storage.bytes},
                        {"stored_bytes_last_day", health.storage.last_day_bytes}});
  }
  return {200, kJson,
          dump_json({{"version", version()},
                     {"time", format_iso(overview.time)},
                     {"url", overview.url},
                     {"fingerprint", overview.fingerprint},
                     {"certificates_end", format_iso(overview.certificates_end)},
                     {"hosts_last_day", overview.hosts},
                     {"projects", projects}}) +
              '\n'};
}

}  // namespace pleat::server
