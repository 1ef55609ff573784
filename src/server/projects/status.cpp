#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/json.h"
#include "pleat/base/lines.h"
#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/server/cores/cores.h"
#include "pleat/server/projects/projects.h"

#include "dispatch/attempts.h"
#include "dispatch/matching.h"

namespace pleat::server {
namespace {

constexpr int kFailuresShown = 5;
constexpr int kHostsShown = 10;
constexpr std::size_t kLongestLogLine = 2000;

std::string host_name(const std::string& user, const std::string& client_id) {
  return fmt::format("{} (host {})", user, to_hex(client_id.substr(0, 4)));
}

std::string failure_line(const Failure& failure) {
  return fmt::format("{} run {}, clone {}, gen {}, on {}: {}", format_iso(failure.time), failure.run,
                     failure.clone, failure.gen, host_name(failure.user, failure.client_id), failure.reason);
}

std::string cores_text(const std::vector<CoreRecord>& cores) {
  std::string text;
  for (const CoreRecord& core : cores) {
    text += fmt::format("Core:         /{} (version {}, {})\n", core.key, printable(core.version),
                        kCoreStateNames.of(core.state));
  }
  if (const std::optional<std::string> warning = cuda_warning(cores)) {
    text += fmt::format("Warning:      {}\n", *warning);
  }
  return text.empty() ? "Core:         none, so no work goes out; run pleat-server publish-core\n" : text;
}

std::string notes_on(const Project& project) {
  return fmt::format("{}{}{}{}{}", kProjectStateNames.of(project.state), project.beta ? ", beta" : "",
                     project.key != 0 ? ", keyed" : "",
                     project.weight != 1 ? fmt::format(", weight {}", project.weight) : "",
                     project.title.empty() ? "" : ": " + project.title);
}

std::string hosts_text(Site& site, WallTime now) {
  std::string text;
  for (const Host& host : site.database.hosts.failing(kFailingStreak, kHostsShown)) {
    text +=
        fmt::format("  {}: {} units in a row{}\n", host_name(host.user, host.client_id), host.streak,
                    host.rests_until > now ? "; no work for " + format_duration(host.rests_until - now) : "");
  }
  return text.empty() ? text : "\nHosts that keep failing:\n" + text;
}

/// A volunteer wrote it, so it must not reach a terminal as it is.
void write_log(const fs::path& file, Sink& output) {
  output.write(fmt::format("--- {}\n", file.filename().string()));
  LineSplitter lines(kLongestLogLine, [&](std::string_view line) { output.write(printable(line) + "\n"); });
  InputFile input(file);
  copy_stream(input, lines);
  lines.flush();
}

}  // namespace

std::string failures_text(Site& site, std::int64_t project, int limit) {
  std::string text;
  for (const Failure& failure : site.database.hosts.failures(project, limit)) {
    text += fmt::format("  {}\n", failure_line(failure));
    if (!failure.evidence_key.empty()) {
      text += fmt::format("    logs: {}\n", site.store.where(failure.evidence_key));
    }
  }
  return text;
}

Unit unit_at(Site& site, std::int64_t project, int run, int clone, int gen) {
  if (std::optional<Unit> unit =
          site.database.units.find(site.database.catalog.required_project(project).id, run, clone, gen)) {
    return *std::move(unit);
  }
  throw Error("there is no {}, or not yet",
              describe({.project = project, .run = run, .clone = clone, .gen = gen}));
}

void write_failure_logs(Site& site, const std::vector<Failure>& failures, Sink& output) {
  for (const Failure& failure : failures) {
    output.write(fmt::format("=== {}\n", failure_line(failure)));
    const bool kept = !failure.evidence_key.empty() && site.store.has(failure.evidence_key);
    const Fetched folder = kept ? site.store.fetch(failure.evidence_key) : Fetched();
    bool any = false;
    for (const char* name : {coreapi::kLogFile, unitfile::kScienceLogFile}) {
      if (!folder.path.empty() && fs::is_regular_file(folder.path / name)) {
        write_log(folder.path / name, output);
        any = true;
      }
    }
    output.write(any ? "" : "There are no readable logs\n");
  }
}

std::string status_text(Site& site, WallTime now) {
  const WallTime expiry = site.keyring.server_keys()->not_after;
  const std::shared_ptr<const Catalog> catalog = site.database.catalog.current();
  std::string text = fmt::format(
      "URL:          {}\nFingerprint:  {}\nCertificates: {} {}\nState:        {}, with the payloads in {}\n",
      catalog->site.addresses.url, site.keyring.root().certificate().fingerprint(),
      expiry > now ? "valid until" : "run pleat-server renew; they expired on", format_iso(expiry),
      site.backends.database.empty() ? "SQLite" : "PostgreSQL",
      site.store.in_bucket() ? "a bucket" : "the folder");
  text += cores_text(catalog->cores);
  if (catalog->projects.empty()) {
    return text + "Projects:     none; run pleat-server add-project\n";
  }
  constexpr const char* kRow = "{:>10} {:>9} {:>9} {:>9} {:>9} {:>9}  {}\n";
  text += '\n' + fmt::format(kRow, "Project", "Waiting", "Running", "Done", "Failed", "Total", "State");
  for (const Project& project : catalog->projects) {
    const UnitCounts counts = site.database.units.count(project.id, now);
    text += fmt::format(kRow, project.id, counts.waiting, counts.running, counts.done, counts.failed,
                        project.total_units(), notes_on(project));
  }
  for (const Project& project : catalog->projects) {
    if (const std::string failures = failures_text(site, project.id, kFailuresShown); !failures.empty()) {
      text += fmt::format("\nLatest failures of project {0} (pleat-server logs {1} --project {0}):\n{2}",
                          project.id, site.folder.string(), failures);
    }
  }
  return text + hosts_text(site, now);
}

std::string status_json(Site& site, WallTime now) {
  Json projects = Json::array();
  const std::shared_ptr<const Catalog> catalog = site.database.catalog.current();
  for (const Project& project : catalog->projects) {
    const UnitCounts counts = site.database.units.count(project.id, now);
    projects.push_back({{"id", project.id},
                        {"waiting", counts.waiting},
                        {"running", counts.running},
                        {"done", counts.done},
                        {"failed", counts.failed}});
  }
  return dump_json({{"projects", projects}}) + '\n';
}

}  // namespace pleat::server
