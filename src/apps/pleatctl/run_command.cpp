#include "run_command.h"

#include <cstdio>

#include "pleat/base/text.h"
#include "pleat/client/engine/names.h"
#include "pleat/client/runner/core_process.h"
#include "pleat/contracts/coreapi/exit_code.h"
#include "pleat/contracts/unitfile/review.h"

#include "bundled.h"

namespace pleat {
namespace {

constexpr int kStopped = 130;

std::string platform_named(const std::string& name) {
  const std::vector<std::string> platforms{"CUDA", "HIP", "OpenCL", "CPU", "Reference"};
  for (const std::string& platform : platforms) {
    if (to_lower(platform) == to_lower(name)) {
      return platform;
    }
  }
  throw UsageError("--platform must be one of {}, not '{}'", join(platforms, ", "), printable(name, 40));
}

/// The same inputs in `folder`, with a state that lacks the saved values that are dropped.
void copy_inputs(const unitfile::Inputs& inputs, const unitfile::Omissions& omissions,
                 const fs::path& folder) {
  remove_tree(folder);
  make_directories(folder);
  for (const fs::path& file : {inputs.core, inputs.system, inputs.integrator}) {
    fs::copy_file(file, folder / file.filename());
  }
  AtomicFile state(folder / "state.xml");
  unitfile::copy_elements(inputs.state, "State", omissions, state);
  state.commit();
}

runner::CoreJob read_job(Arguments& arguments) {
  const fs::path out = arguments.required_option("--out");
  const std::optional<std::string> platform = arguments.option("--platform");
  const std::optional<std::string> core = arguments.option("--core");
  const auto start = unitfile::StartOptions::take(arguments);
  coreapi::Launch launch{.lifeline_pid = io::process_id(),
                         .fast_path = !arguments.flag("--no-fast-path"),
                         .platform = platform ? platform_named(*platform) : "",
                         .steps = arguments.integer_option("--steps", 1, INT32_MAX),
                         .velocity_temperature = start.temperature,
                         .keep_velocities = start.keep_velocities};
  launch.inputs = fs::absolute(arguments.required_word("INPUTS"));
  arguments.finish();
  const unitfile::Inputs inputs = unitfile::find_inputs(launch.inputs);
  unitfile::refuse_skipped_options(unitfile::read_settings(inputs, launch.steps));
  const unitfile::Review review = unitfile::review_inputs(inputs, start.saved_values);
  for (const std::string& note : review.notes) {
    fmt::print("{}\n", note);
  }

  const fs::path program = (core ? fs::absolute(*core) : bundled_core_folder()) /
                           coreapi::executable_name(coreapi::kOpenMmCoreType);
  make_directories(out);
  const fs::path folder = fs::canonical(out);
  launch.directory = folder.filename();
  if (!review.omissions.empty()) {
    launch.inputs = folder / "01/without-saved-values";
    copy_inputs(inputs, review.omissions, launch.inputs);
  }
  return {.process = {.program = program,
                      .arguments = to_arguments(launch),
                      .working_directory = folder.parent_path()},
          .folder = folder,
          .core_type = coreapi::kOpenMmCoreType,
          .native = true,
          .on_log = [](std::string_view line) {
            fmt::print("{}\n", printable(line));
            std::fflush(stdout);
          }};
}

std::pair<engine::CoreExited, io::ExitStatus> run_once(const runner::CoreJob& job) {
  io::EventLoop loop;
  std::optional<runner::CoreProcess> core;
  std::optional<engine::Event> last;
  loop.on(io::Notice::kChildEnded, [&] {
    last = core->poll_exit();
    if (last) {
      loop.stop();
    }
  });
  loop.on(io::Notice::kStopRequested, [&] { core->stop(); });
  core.emplace(loop, job, [](const engine::Event&) {});
  loop.run();
  return {std::get<engine::CoreExited>(*last), core->exit_status()};
}

}  // namespace

int run_command(Arguments& arguments) {
  const runner::CoreJob job = read_job(arguments);
  auto [exit, status] = run_once(job);
  // The core counts its own retries.
  while (exit.code == coreapi::kCoreRestart) {
    std::tie(exit, status) = run_once(job);
  }
  if (exit.code == coreapi::kFinishedUnit) {
    fmt::print("Finished. The results are in {}\n", job.folder.string());
    return 0;
  }
  if (exit.code == coreapi::kInterrupted) {
    fmt::print("Stopped. Run the same command again to resume\n");
    return kStopped;
  }
  if (exit.verdict) {
    throw Error("{}", engine::to_string({exit.verdict->reason, exit.verdict->remedy}));
  }
  throw Error("the core ended with {}. {}", status.describe(),
              exit.last_words);
}

}  // namespace pleat
