#include "status.h"

#include <map>

#include "pleat/base/error.h"
#include "pleat/base/lines.h"
#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/server/cores/cores.h"

#include "dispatch/attempts.h"
#include "dispatch/matching.h"
#include "project_health.h"
#include "record_json.h"

namespace pleat::server {
namespace {

constexpr int kFailuresShown = 5;
constexpr int kHostsShown = 10;
constexpr std::size_t kLongestMetadata = 200;
constexpr std::size_t kLongestLogLine = 2000;

std::string failure_line(const Failure& failure) {
  return fmt::format("{} run {}, clone {}, gen {}, on {}: {}", format_iso(failure.time), failure.run,
                     failure.clone, failure.gen, describe_host(failure.user, failure.client_id),
                     failure.reason);
}

std::string cores_text(const Catalog& catalog, const ServerKeys& keys) {
  std::string text;
  for (const CoreRecord& core : catalog.cores) {
    text += fmt::format("Core:         /{} (version {}, {})\n", core.key, printable(core.version),
                        is_revoked(core, keys) ? "signed by a revoked key" : kCoreStateNames.of(core.state));
  }
  for (const std::string& warning : core_warnings(catalog)) {
    text += fmt::format("Warning:      {}\n", warning);
  }
  return text.empty() ? "Core:         none, so no work goes out; run pleat-server publish-core\n" : text;
}

std::string notes_on(const Project& project) {
  return fmt::format("{}{}{}{}{}", kProjectStateNames.of(project.state), project.beta ? ", beta" : "",
                     project.key != 0 ? ", keyed" : "",
                     project.weight != 1 ? fmt::format(", weight {}", project.weight) : "",
                     project.title.empty() ? "" : ": " + project.title);
}

std::string troubled_hosts_text(Site& site, WallTime now) {
  std::string text;
  for (const Host& host : site.database.hosts.failing(kFailingStreak, kHostsShown)) {
    const bool fails = host.streak >= kFailingStreak;
    text +=
        fmt::format("  {}: {} units in a row{}{}\n", describe_host(host.user, host.client_id),
                    fails ? host.streak : host.dump_streak, fails ? "" : " given back unfolded",
                    host.rests_until > now ? "; no work for " + format_duration(host.rests_until - now) : "");
  }
  text = text.empty() ? text : "\nHosts that keep failing:\n" + text;
  if (const std::int64_t disputed = site.database.checks.count_disputed(); disputed > 0) {
    text += fmt::format("\nResults that a spot check disputes: {}. pleat-server hosts shows whose they are\n",
                        disputed);
  }
  return text;
}

std::string origin_text(const Run& run) {
  const Parent& parent = run.parent;
  std::vector<std::string> notes;
  if (run.withdrawn) {
    notes.emplace_back("withdrawn");
  }
  if (parent.project != 0) {
    notes.push_back(
        fmt::format("from {}run {}, clone {}, {}",
                    parent.project == run.project ? "" : fmt::format("project {}, ", parent.project),
                    parent.run, parent.clone,
                    parent.frame < 0 ? fmt::format("the end of gen {}", parent.gen)
                                     : fmt::format("frame {}", parent.frame)));
  }
  return fmt::format("{}{}{}", run.name, notes.empty() ? "" : " (" + join(notes, "; ") + ")",
                     run.metadata.empty() ? "" : " " + printable(run.metadata, kLongestMetadata));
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
  const std::shared_ptr<const ServerKeys> keys = site.keyring.server_keys();
  const WallTime expiry = keys->not_after;
  const std::shared_ptr<const Catalog> catalog = site.database.catalog.current();
  std::string text = fmt::format(
      "URL:          {}\nFingerprint:  {}\nCertificates: {} {}\nState:        {}, with the payloads in {}\n",
      catalog->site.addresses.url, keys->root.certificate().fingerprint(),
      expiry > now ? "valid until" : "run pleat-server renew; they expired on", format_iso(expiry),
      site.backends.database.empty() ? "SQLite" : "PostgreSQL",
      site.store.in_bucket() ? "a bucket" : "the folder");
  const fs::space_info disk = fs::space(site.store.locate(""));
  text +=
      fmt::format("Disk:         {} free of {}\n", format_size(disk.available), format_size(disk.capacity));
  text += cores_text(*catalog, *keys);
  if (catalog->projects.empty()) {
    return text + "Projects:     none; run pleat-server add-project\n";
  }
  constexpr const char* kRow = "{:>10} {:>9} {:>9} {:>9} {:>9} {:>9}  {}\n";
  text += '\n' + fmt::format(kRow, "Project", "Waiting", "Running", "Done", "Failed", "Total", "State");
  constexpr const char* kSizeRow = "{:>10} {:>12} {:>12}\n";
  std::string sizes = '\n' + fmt::format(kSizeRow, "Project", "Stored", "Last day");
  std::string troubles;
  for (const Project& project : catalog->projects) {
    const UnitCounts counts = site.database.units.count(project.id, now);
    text += fmt::format(
        kRow, project.id, counts.waiting, counts.running, counts.done, counts.failed, project.planned_units,
        notes_on(project) + (counts.stopped > 0 ? fmt::format(" ({} stopped)", counts.stopped) : ""));
    const ProjectHealth health = health_of(site.database, *keys, project, counts, now);
    sizes += fmt::format(kSizeRow, project.id, format_size(health.storage.bytes),
                         "+" + format_size(health.storage.last_day_bytes));
    if (health.condition != Condition::kSound) {
      troubles += fmt::format("\nProject {} is {}: {}\n", project.id, kConditionNames.of(health.condition),
                              health.reason);
    }
  }
  text += sizes + troubles;
  for (const Project& project : catalog->projects) {
    if (const std::string failures = failures_text(site, project.id, kFailuresShown); !failures.empty()) {
      text += fmt::format("\nLatest failures of project {0} (pleat-server logs {1} --project {0}):\n{2}",
                          project.id, site.folder.string(), failures);
    }
  }
  return text + troubled_hosts_text(site, now);
}

std::string runs_text(Database& database, std::int64_t project, const Selection& selection, WallTime now) {
  const auto row = [](const auto&... cells) {
    const std::string line = fmt::format("{:>6} {:>6} {:>9} {:>9} {:>8}  {:<18} {}", cells...);
    return line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  };
  std::string text = row("Run", "Clone", "Done", "Total", "Priority", "Clones", "Name");
  for (const ChosenRun& chosen : select_clones(database.runs.of(project), selection)) {
    std::map<std::string_view, int> states;
    std::int64_t done = 0;
    std::int64_t total = 0;
    std::string clones;
    for (const CloneProgress& progress : database.runs.progress(project, chosen.run.run)) {
      const Steering& steering = progress.clone.steering;
      ++states[clone_state(progress, now)];
      done += finished_gens(progress);
      total += steering.gens;
      if (!(selection.runs.empty() && selection.clones.empty()) && chosen.has(progress.clone.clone)) {
        clones += row("", progress.clone.clone, finished_gens(progress), steering.gens, steering.priority,
                      clone_state(progress, now), "");
      }
    }
    std::vector<std::string> counts;
    counts.reserve(states.size());
    for (const auto& [state, count] : states) {
      counts.push_back(fmt::format("{} {}", count, state));
    }
    text += row(chosen.run.run, "all", done, total, chosen.run.steering.priority, join(counts, ", "),
                origin_text(chosen.run)) +
            clones;
  }
  return text;
}

std::string hosts_text(HostTables& hosts, WallTime now) {
  constexpr const char* kRow = "{:<16} {:<8} {:>8} {:>12} {:>8} {:>6} {:>7} {:>8} {:>5} {:>12}  {}\n";
  std::string text = fmt::format(kRow, "Host", "State", "Results", "Points", "Failures", "Dumps", "Checked",
                                 "Disputed", "Held", "Last contact", "User");
  for (const auto& [host, results, credit, failures, disputed, machine, held] : hosts.summaries(now)) {
    const bool seen = !machine.client_id.empty();
    text += fmt::format(
        kRow, host_id(host.client_id), host_state(host, now), results, credit, failures, host.dumps,
        host.checks_passed, disputed, held.size(),
        seen ? format_duration(std::max(now - machine.seen_at, Duration())) + " ago" : "unknown", host.user);
    if (seen) {
      text += fmt::format("    {} at {}, version {}; {}\n", machine.name.empty() ? "Unnamed" : machine.name,
                          machine.address, machine.version, join(split(machine.devices, "\n"), "; "));
    }
    for (const auto& [attempt, unit] : held) {
      text += fmt::format("    Holds {}{} since {}\n", attempt.recipe.is_check ? "a spot check of " : "",
                          describe(unit), format_iso(attempt.issued));
    }
  }
  return text;
}

}  // namespace pleat::server
