#include "dry_run.h"

#include <algorithm>
#include <cmath>

#include "pleat/base/archive/compression.h"
#include "pleat/base/archive/tar.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/exit_code.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/server/cores/cores.h"
#include "pleat/system/io/this_process.h"
#include "pleat/system/sandbox/sandbox.h"

#include "dispatch/matching.h"
#include "results/state_survey.h"

namespace pleat::server {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::hours kPatience{1};
constexpr std::size_t kLinesShown = 6;
constexpr std::uint64_t kLongestLog = 16 << 20;
/// The core counts its own retries; this only bounds a broken one.
constexpr int kMostLaunches = 20;

/// This machine's GPUs, with only the APIs that the trial may use.
std::vector<LocalGpu> gpus_to_try(const Requirements& needs, const DryRunOptions& options) {
  const auto wanted = [&](std::string_view platform) {
    return options.platform.empty() ? !platform_misfit(needs, platform) : options.platform == platform;
  };
  if (!options.find_gpus || !(wanted("CUDA") || wanted("HIP") || wanted("OpenCL"))) {
    return {};
  }
  std::vector<LocalGpu> gpus = options.find_gpus();
  for (auto& [gpu, opencl_library] : gpus) {
    gpu.cuda = wanted("CUDA") ? gpu.cuda : std::nullopt;
    gpu.hip = wanted("HIP") ? gpu.hip : std::nullopt;
    gpu.opencl = wanted("OpenCL") ? gpu.opencl : std::nullopt;
  }
  std::erase_if(gpus,
                [](const LocalGpu& gpu) { return !gpu.offer.cuda && !gpu.offer.hip && !gpu.offer.opencl; });
  return gpus;
}

/// Those that the project names, the fastest first; then whatever works, which still shows that a run is
/// sound.
std::vector<std::string> platforms_to_try(const Requirements& needs, const CoreChoice& choice) {
  const coreapi::Manifest& manifest = manifest_of(choice.core);
  std::vector<std::string> platforms;
  for (const std::string_view name : {"CUDA", "HIP", "OpenCL", "CPU"}) {
    if ((choice.gpu || name == "CPU") && std::ranges::count(needs.platforms, name) > 0 &&
        std::ranges::count(manifest.platforms, name) > 0) {
      platforms.emplace_back(name);
    }
  }
  platforms.emplace_back();
  return platforms;
}

std::string why_no_core_to_try(const Site& site, std::vector<CoreRecord> cores, const Project& project) {
  std::erase_if(cores, [](const CoreRecord& core) { return !runs_on(core, coreapi::kLinux); });
  if (const auto beta = std::ranges::find(cores, CoreState::kBeta, &CoreRecord::state);
      beta != cores.end() && !project.beta) {
    return fmt::format(
        "version {1} of the core is only for beta clients. To have the runs tried, give the project --beta, "
        "or "
        "first run: pleat-server release-core {0} {1}",
        site.folder.string(), beta->version);
  }
  if (!cores.empty() && cores_with(project.needs.features, cores).empty()) {
    return "no published core has all that the project needs. Publish a newer one first to have the runs "
           "tried";
  }
  if (!cores.empty() &&
      std::ranges::count(cores, CoreState::kWithdrawn, &CoreRecord::state) == std::ssize(cores)) {
    return "every core is withdrawn. Run publish-core or release-core first to have the runs tried";
  }
  return "no core that runs here is published yet. Run publish-core first to have the runs tried";
}

/// In picoseconds. Measured, since a variable integrator's file does not say.
double mean_step_of(const unitfile::ResultSummary& summary, const unitfile::Inputs& inputs) {
  const double covered =
      summary.time_ps - read_origin(archive::Member::of_file(inputs.state, inputs.state), {}).time_ps;
  return covered > 0 && summary.step > 0 ? covered / static_cast<double>(summary.step)
                                         : step_ps_of(inputs.integrator);
}

std::string last_lines(const fs::path& folder, const io::Captured& captured) {
  const fs::path log = folder / coreapi::kLogFile;
  std::vector<std::string> lines = split(
      (fs::exists(log) ? read_file(log, kLongestLog, Links::kRefuse) : captured.output) + captured.errors,
      "\r\n");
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
  InputFile result(folder / coreapi::kResultFile, Links::kRefuse);
  return unitfile::read_result_summary(result);
}

}  // namespace

std::optional<DryRun> DryRun::prepare(Site& site, const Project& project, const DryRunOptions& options,
                                      const Report& report) {
  if (options.steps == 0) {
    return std::nullopt;
  }
  if (options.in_sandbox && !sandbox::sandbox_support().sufficient()) {
    report(
        "Not tried: uploaded inputs are tried only in the sandbox, and the server's kernel lacks Landlock or "
        "seccomp. Try them yourself with pleatctl run");
    return std::nullopt;
  }
  const std::shared_ptr<const Catalog> catalog = site.database.catalog.current();
  const std::vector<LocalGpu> gpus = gpus_to_try(project.needs, options);
  std::vector<protocol::GpuOffer> offers;
  std::ranges::transform(gpus, std::back_inserter(offers), &LocalGpu::offer);
  const auto chosen =
      choose_core(cores_with(project.needs.features, catalog->cores),
                  {.os_type = coreapi::kLinux, .beta = project.beta, .cpu = {.count = 1}, .gpus = offers});
  const auto* choice = std::get_if<CoreChoice>(&chosen);
  if (choice == nullptr || choice->core.manifest.empty()) {
    report("Not tried: " + (choice == nullptr
                                ? why_no_core_to_try(site, catalog->cores, project)
                                : "the core has no core.json, so it may not take unsigned inputs"));
    return std::nullopt;
  }
  const CoreRecord* core = &choice->core;
  report(fmt::format("Trying each run with {}, which a client would get for this machine's {}",
                     fs::path(core->key).filename().string(), printable(choice->gpu.value_or("CPU"))));
  DryRun trial;
  trial.scratch_ = site.store.scratch();
  trial.steps_ = options.steps;
  trial.needs_ = project.needs;
  trial.platforms_ =
      options.platform.empty() ? platforms_to_try(project.needs, *choice) : std::vector{options.platform};
  if (choice->gpu) {
    trial.gpu_ = *std::ranges::find(gpus, *choice->gpu, [](const LocalGpu& gpu) { return gpu.offer.id; });
  }
  if (options.in_sandbox) {
    trial.hidden_ = site.folder;
  }
  const Fetched archive = site.store.fetch(core->key);
  InputFile packed(archive.path);
  archive::Decompressor plain(packed, archive::compression_of(core->key), core->key);
  archive::TarReader reader(plain, core->key);
  archive::extract_unsynced(reader, trial.scratch_ / "core");
  trial.program_ =
      fs::directory_iterator(trial.scratch_ / "core")->path() / coreapi::executable_name(core->type);
  return trial;
}

void DryRun::confine(io::ProcessSpec& process, const fs::path& inputs, const fs::path& folder) const {
  const sandbox::Folders folders{program_.parent_path(), scratch_ / "tmp", scratch_ / "cache",
                                 scratch_ / "vendors"};
  remove_tree(folders.vendors);
  for (const fs::path& path : {folders.temporary, folders.cache, folders.vendors}) {
    make_directories(path);
  }
  const std::string opencl_library = gpu_ ? gpu_->opencl_library : "";
  process.environment = sandbox::core_environment(folders, opencl_library);
  sandbox::confine(process, {.readable = {folders.program, folders.vendors, inputs},
                             .writable = {folder, folders.temporary, folders.cache},
                             .hidden = {*hidden_},
                             .opencl_library = opencl_library,
                             .gpu = gpu_.has_value()});
}

io::Captured DryRun::launch(const DryRunInputs& run, const fs::path& folder) const {
  coreapi::Launch launch{
      .directory = folder.filename(),
      .lifeline_pid = io::process_id(),
      .inputs = run.inputs,
      .steps = std::min(steps_, run.unit_steps),
      .velocity_temperature = run.temperature > 0 ? std::optional(run.temperature) : std::nullopt,
      .keep_velocities = run.temperature == 0,
      // No unit of the project will run there, and Reference could take hours to show that the run is sound.
      .allow_mixed = platform_misfit(needs_, "CPU").has_value()};
  io::Captured captured;
  auto platform = platforms_.begin();
  for (int launches = 0; launches < kMostLaunches && platform != platforms_.end(); ++launches) {
    launch.platform = *platform;
    io::ProcessSpec process{
        .program = program_, .arguments = to_arguments(launch), .working_directory = scratch_ / ""};
    if (hidden_) {
      confine(process, run.inputs, folder);
    }
    captured = io::run_captured(std::move(process), kPatience);
    if (captured.status && captured.status->code == coreapi::kGpuUnavailableError) {
      ++platform;
    } else if (!captured.status || captured.status->code != coreapi::kCoreRestart) {
      break;
    }
  }
  return captured;
}

double DryRun::run(const DryRunInputs& run, const Report& report) const {
  const TemporaryDirectory folder(scratch_ / "");
  const io::Captured captured = launch(run, folder.path());
  const std::string& name = run.name;
  const std::optional<unitfile::ResultSummary> summary = summary_in(folder.path());
  if (summary && summary->status == unitfile::CoreStatus::kFailed) {
    throw Error("{} fails in its trial: {}", name, summary->reason);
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
      static_cast<double>(run.unit_steps) * mean_step_of(*summary, unitfile::find_inputs(run.inputs)) / 1000;
  const double seconds = summary->ns_per_day > 0 ? std::min(unit_ns / summary->ns_per_day * 86400, 1e9) : 0;
  report(fmt::format(
      "Tried {}: {} steps on {}{} at {:.3g} ns/day, so a unit of {:g} ns takes about {}", name, summary->step,
      summary->platform, summary->device.empty() ? "" : " (" + summary->device + ")", summary->ns_per_day,
      unit_ns,
      format_duration(std::chrono::ceil<std::chrono::seconds>(std::chrono::duration<double>(seconds)))));
  if (gpu_ && (summary->platform == "CPU" || summary->platform == "Reference")) {
    report(fmt::format("Warning: the core could not use the {}. pleatctl doctor says why",
                       printable(gpu_->offer.id)));
  }
  if (const std::optional<std::string> misfit = platform_misfit(needs_, summary->platform)) {
    report(fmt::format("Warning: {} was tried on {}, but the project {}, so the speed is not its volunteers'",
                       name, summary->platform, *misfit));
    return 0;
  }
  return seconds;
}

Suggestion suggest_terms(std::chrono::duration<double> unit_time) {
  const auto timeout = std::clamp<std::chrono::hours>(std::chrono::ceil<std::chrono::hours>(4 * unit_time),
                                                      1h, std::chrono::days(1000));
  return {std::max<std::int64_t>(1, std::llround(1000 * (unit_time / 1h))), timeout,
          std::max<std::chrono::seconds>(3 * timeout, 24h)};
}

}  // namespace pleat::server
