#include "trial.h"

#include <algorithm>
#include <cmath>

#include <unistd.h>

#include "pleat/archive/compression.h"
#include "pleat/archive/tar.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/coreapi/exit_code.h"
#include "pleat/coreapi/launch.h"
#include "pleat/io/process.h"
#include "pleat/server/cores.h"
#include "pleat/unitfile/result.h"

#include "openmm_xml.h"

namespace pleat::server {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::hours kPatience{1};
constexpr std::size_t kLinesShown = 6;
/// The core counts its own retries; this only bounds a broken one.
constexpr int kMostLaunches = 20;

/// What a CPU client of this project would get: the newest version, in its smallest variant. That still uses
/// a GPU if this machine has the toolkit or OpenCL.
std::optional<CoreRecord> core_to_try(const std::vector<CoreRecord>& cores, const Project& project) {
  const auto choice = choose_core(cores, {.beta = project.beta, .cpu = {.count = 1}});
  const auto* found = std::get_if<CoreChoice>(&choice);
  return found != nullptr ? std::optional(found->core) : std::nullopt;
}

std::string last_lines(const fs::path& folder, const io::Captured& captured) {
  const fs::path log = folder / coreapi::kLogFile;
  std::vector<std::string> lines =
      split((fs::exists(log) ? read_file(log) : captured.output) + captured.errors, "\r\n");
  lines.erase(lines.begin(), lines.end() - static_cast<std::ptrdiff_t>(std::min(lines.size(), kLinesShown)));
  std::string text;
  for (const std::string& line : lines) {
    text += "\n  " + printable(line);
  }
  return text;
}

std::optional<unitfile::ResultSummary> summary_in(const fs::path& folder) {
  if (!fs::exists(folder / coreapi::kResultFile)) {
    return std::nullopt;
  }
  InputFile result(folder / coreapi::kResultFile);
  return unitfile::read_result_summary(result);
}

}  // namespace

std::optional<Trial> Trial::prepare(Site& site, const Project& project, const TrialOptions& options,
                                    const Report& report) {
  if (options.steps == 0) {
    return std::nullopt;
  }
  const std::optional<CoreRecord> core = core_to_try(site.database.catalog()->cores, project);
  if (!core || core->manifest.empty()) {
    report(
        core ? "Not tried: the core has no core.json, so it may not take unsigned inputs"
             : "Not tried: no core that runs here is published yet. Publish it first to have the runs tried");
    return std::nullopt;
  }
  report(fmt::format("Trying each run with {}", fs::path(core->key).filename().string()));
  Trial trial;
  trial.scratch_ = site.store.scratch();
  trial.options_ = options;
  const Fetched archive = site.store.fetch(core->key);
  InputFile packed(archive.path);
  archive::Decompressor plain(packed, archive::compression_of(core->key), core->key);
  archive::TarReader reader(plain, core->key);
  archive::extract_unsynced(reader, trial.scratch_ / "core");
  trial.program_ =
      fs::directory_iterator(trial.scratch_ / "core")->path() / coreapi::executable_name(core->type);
  return trial;
}

double Trial::run(const fs::path& inputs, const std::string& name, std::int64_t unit_steps,
                  const Report& report) const {
  const TemporaryDirectory folder(scratch_ / "");
  const coreapi::Launch launch{.directory = folder.path().filename(),
                               .lifeline_pid = getpid(),
                               .inputs = inputs,
                               .platform = options_.platform,
                               .steps = std::min(options_.steps, unit_steps)};
  io::Captured captured;
  for (int launches = 0; launches < kMostLaunches; ++launches) {
    captured = io::run_captured(
        {.program = program_, .arguments = to_arguments(launch), .working_directory = scratch_ / ""},
        kPatience);
    if (!captured.status || captured.status->code != coreapi::kCoreRestart) {
      break;
    }
  }
  const std::optional<unitfile::ResultSummary> summary = summary_in(folder.path());
  if (summary && summary->status == unitfile::ResultStatus::kFailed) {
    throw Error("{} fails at step {} of its trial: {}", name, summary->step, summary->reason);
  }
  if (!summary && captured.status && captured.status->success()) {
    report(fmt::format("Warning: {} was not tried: the core ended without a result", name));
    return 0;
  }
  if (!summary) {
    throw Error(
        "the trial of {} {}. If only this machine is at fault, add --no-trial. The core's last lines:{}",
        name,
        captured.status ? "ended with " + captured.status->describe()
                        : "took over " + format_duration(kPatience),
        last_lines(folder.path(), captured));
  }
  const double unit_ns =
      static_cast<double>(unit_steps) * scan_step_size(unitfile::find_inputs(inputs).integrator) / 1000;
  const double seconds = summary->ns_per_day > 0 ? std::min(unit_ns / summary->ns_per_day * 86400, 1e9) : 0;
  report(fmt::format(
      "Tried {}: {} steps on {}{} at {:.3g} ns/day, so a unit of {:g} ns takes about {}", name, summary->step,
      summary->platform, summary->device.empty() ? "" : " (" + summary->device + ")", summary->ns_per_day,
      unit_ns,
      format_duration(std::chrono::ceil<std::chrono::seconds>(std::chrono::duration<double>(seconds)))));
  return seconds;
}

Suggestion suggest_terms(std::chrono::duration<double> unit_time) {
  const auto timeout = std::clamp<std::chrono::hours>(std::chrono::ceil<std::chrono::hours>(4 * unit_time),
                                                      1h, std::chrono::days(1000));
  return {std::max<std::int64_t>(1, std::llround(1000 * (unit_time / 1h))), timeout,
          std::max<std::chrono::seconds>(3 * timeout, 24h)};
}

}  // namespace pleat::server
