#include "pleat/client/runner/launcher.h"

#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/client/runner/unit_files.h"
#include "pleat/host/gpus/plan.h"
#include "pleat/host/machine/system.h"
#include "pleat/system/sandbox/sandbox.h"

namespace pleat::runner {
namespace {

using coreapi::Task;
using engine::Fault;

constexpr const char* kSelfTestFolder = "self-test";

InstalledCore verified_core(const LaunchContext& context, const engine::LaunchCore& launch) {
  if (context.cores.is_revoked(launch.core, context.lab)) {
    throw FailureError(revoked_core());
  }
  std::optional<InstalledCore> core = context.cores.find_verified(launch.core, context.lab);
  if (!core) {
    throw FailureError({Fault::kCoreDamaged,
                        {"the installed core is missing or has changed, so it will be fetched again",
                         "If this repeats, check the disk and any virus scanner"}});
  }
  const std::string glibc = host::describe_system().glibc_version;
  if (core->manifest && compare_versions(glibc, core->manifest->min_glibc) < 0) {
    throw FailureError({Fault::kDevice,
                        {fmt::format("the core needs glibc {}, and this system has {}",
                                     printable(core->manifest->min_glibc, 20), glibc),
                         "Upgrade the operating system"}});
  }
  return *std::move(core);
}

/// Within the range that a plain v8 server allows. A Pleat server's units run on any number.
int cpus_for(const Ticket& ticket, int available) {
  const protocol::Assignment& assignment = *ticket.offer.assignment();
  if (ticket.extended || !assignment.gpus.empty()) {
    return available;
  }
  if (assignment.min_cpus > available) {
    throw FailureError(
        {Fault::kHost,
         {fmt::format("the unit needs {} processors, and this slot has {}", *assignment.min_cpus, available),
          "Raise cpus, or dump the unit"}});
  }
  const bool took_fewer = assignment.cpus < ticket.offer.request().cpu.count;
  return std::clamp(assignment.max_cpus.value_or(took_fewer ? assignment.cpus : available), 1,
                    std::max(available, 1));
}

std::vector<std::string> arguments_for(const CoreJob& job, const engine::LaunchCore& launch,
                                       const engine::PlannedSlot& slot, int cpus) {
  if (launch.task == Task::kSelfTest && !job.native) {
    return {"--info"};
  }
  std::vector<std::string> arguments = coreapi::to_arguments({
      .task = launch.task,
      .directory = job.folder.filename().string(),
      .lifeline_pid = io::process_id(),
      .cpus = cpus,
      .gpu = job.gpu,
      .checkpoint_minutes = static_cast<double>(slot.settings.checkpoint_minutes),
      .hold = launch.hold,
      .shared = launch.thread_percent > 0,
      .blocking_sync = job.native && slot.blocking_sync.value_or(false),
      .fast_path = !job.native || slot.fast_path,
  });
  arguments.insert(arguments.end(), slot.settings.extra_core_args.begin(),
                   slot.settings.extra_core_args.end());
  return arguments;
}

void join_mps(io::ProcessSpec& process, const fs::path& directory, const host::Gpu& gpu, int thread_percent) {
  process.environment["CUDA_MPS_PIPE_DIRECTORY"] = directory.string();
  process.environment["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] = std::to_string(thread_percent);
  // MPS numbers only its own card, so an index from a job scheduler would miss it.
  process.environment["CUDA_VISIBLE_DEVICES"] = "GPU-" + gpu.uuid;
  // To kill a client of MPS in mid-kernel can hang the others, so one that loses the daemon stops by itself.
  process.orphan = io::Orphan::kAskedToStop;
}

io::Priority to_priority(config::CorePriority priority) {
  return priority == config::CorePriority::kIdle  ? io::Priority::kIdle
         : priority == config::CorePriority::kLow ? io::Priority::kLow
                                                  : io::Priority::kNormal;
}

}  // namespace

engine::Failure revoked_core() {
  return {Fault::kCoreDamaged,
          {"the lab has revoked a key, so the core may run only once one of its present keys has signed it",
           "Wait; the unit keeps its checkpoint"}};
}

std::optional<engine::Reason> sandbox_refusal(config::SandboxMode mode) {
  const sandbox::Support support = sandbox::sandbox_support();
  if (support.sufficient() || mode == config::SandboxMode::kPartial || mode == config::SandboxMode::kOff) {
    return std::nullopt;
  }
  return engine::Reason{"a sandbox is required, but " + support.describe(), support.fix()};
}

CoreJob prepare_launch(const LaunchContext& context, const engine::LaunchCore& launch,
                       const engine::PlannedSlot& slot, const fs::path& scratch) {
  // A hand-back runs the core even on a slot that is disabled.
  if (const std::optional<engine::Reason> refusal = sandbox_refusal(context.sandbox)) {
    throw FailureError({Fault::kHost, *refusal});
  }
  const InstalledCore core = verified_core(context, launch);
  const bool testing = launch.task == Task::kSelfTest;
  const bool uses_gpu = slot.gpu && launch.task != Task::kHandBack;
  CoreJob job{.run = launch.run,
              .folder = testing ? scratch / kSelfTestFolder : context.data.unit(launch.unit),
              .core_type = launch.core.type,
              .native = core.manifest.has_value(),
              .gpu = uses_gpu ? std::optional(host::gpu_choice(*slot.gpu)) : std::nullopt,
              .on_log = [=](std::string_view line) {
                log::write(testing ? log::Level::kDebug : log::Level::kInfo,
                           fmt::format("{}0x{:02x}:{}", launch.label, launch.core.type, line));
              }};
  const bool shared = launch.thread_percent > 0 && slot.gpu;
  if (shared) {
    // Any other platform would take turns with its neighbours on the card.
    job.gpu->opencl.reset();
  }
  const Ticket ticket = load_ticket(context.data, launch.unit);
  const int cpus = launch.task == Task::kFold ? cpus_for(ticket, slot.cpus) : slot.cpus;
  if (!testing && !payload_is_intact(context.data, ticket)) {
    throw FailureError(
        {Fault::kUnitDamaged,
         {"the unit's file is missing or has changed, so it will be fetched again", "Check the disk"}});
  }
  const fs::path temporary = scratch / "tmp";
  const fs::path vendors = scratch / "vendors";
  for (const fs::path& folder : {job.folder, temporary, core.cache, vendors}) {
    make_directories(folder);
  }
  remove_tree(job.folder / coreapi::kResultFile);

  const std::string opencl_library = uses_gpu && slot.gpu->opencl ? slot.gpu->opencl_library : "";
  job.process = {.program = core.executable,
                 .arguments = arguments_for(job, launch, slot, cpus),
                 .environment = sandbox::core_environment(
                     {core.executable.parent_path(), temporary, core.cache, vendors}, opencl_library),
                 .working_directory = job.folder.parent_path(),
                 .priority = to_priority(slot.settings.core_priority)};
  if (shared) {
    join_mps(job.process, context.mps_directory, *slot.gpu, launch.thread_percent);
  }
  if (context.sandbox != config::SandboxMode::kOff) {
    sandbox::Policy policy{.readable = {core.executable.parent_path(), vendors},
                           .writable = {job.folder, temporary, core.cache},
                           .hidden = {context.data.root},
                           .opencl_library = opencl_library,
                           .gpu = uses_gpu,
                           .mps_directory = context.mps_directory};
    policy.readable.insert(policy.readable.end(), context.sandbox_read_paths.begin(),
                           context.sandbox_read_paths.end());
    for (const fs::path& file : context.config_files) {
      policy.hidden.push_back(fs::absolute(file));
    }
    sandbox::confine(job.process, policy);
  }
  return job;
}

}  // namespace pleat::runner
