#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/server/projects.h"

namespace pleat::server {
namespace {

constexpr int kFailuresShown = 5;

std::int64_t total_units(Site& site, const Project& project) {
  return std::int64_t{site.database.run_count(project.id)} * project.clones * project.gens;
}

std::string failures_text(Site& site, const Project& project) {
  std::string text;
  for (const Failure& failure : site.database.failures(project.id, kFailuresShown)) {
    text += fmt::format("  {} run {}, clone {}, gen {}: {}\n", format_iso(failure.time), failure.run,
                        failure.clone, failure.gen, failure.reason);
    if (!failure.evidence_key.empty()) {
      text += fmt::format("    logs: {}\n", site.store.locate(failure.evidence_key).string());
    }
  }
  return text.empty() ? text : fmt::format("\nLatest failures of project {}:\n{}", project.id, text);
}

}  // namespace

std::string status_text(Site& site, WallTime now) {
  const WallTime expiry = site.keyring.server_keys()->unit.certificate.not_after();
  std::string text = fmt::format(
      "URL:          {}\nFingerprint:  {}\nCertificates: {} {}\n", site.database.addresses().url,
      site.keyring.root().certificate().fingerprint(),
      expiry > now ? "valid until" : "run pleat-server renew; they expired on", format_iso(expiry));
  const std::vector<CoreRecord> cores = site.database.cores();
  for (const CoreRecord& core : cores) {
    text += fmt::format("Core:         /{}\n", core.key);
  }
  if (cores.empty()) {
    text += "Core:         none, so no work goes out; run pleat-server publish-core\n";
  }
  const std::vector<Project> projects = site.database.projects();
  if (projects.empty()) {
    return text + "Projects:     none; run pleat-server add-project\n";
  }
  constexpr const char* kRow = "{:>10} {:>9} {:>9} {:>9} {:>9} {:>9}\n";
  text += '\n' + fmt::format(kRow, "Project", "Waiting", "Running", "Done", "Failed", "Total");
  for (const Project& project : projects) {
    const UnitCounts counts = site.database.count_units(project.id, now);
    text += fmt::format(kRow, project.id, counts.waiting, counts.running, counts.done, counts.failed,
                        total_units(site, project));
  }
  for (const Project& project : projects) {
    text += failures_text(site, project);
  }
  return text;
}

std::string status_json(Site& site, WallTime now) {
  std::vector<std::string> projects;
  for (const Project& project : site.database.projects()) {
    const UnitCounts counts = site.database.count_units(project.id, now);
    projects.push_back(fmt::format(R"({{"id":{},"waiting":{},"running":{},"done":{},"failed":{}}})",
                                   project.id, counts.waiting, counts.running, counts.done, counts.failed));
  }
  return fmt::format("{{\"projects\":[{}]}}\n", join(projects, ","));
}

}  // namespace pleat::server
