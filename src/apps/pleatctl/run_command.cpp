#include "run_command.h"

#include <cstdio>

#include "pleat/base/text.h"
#include "pleat/client/engine/names.h"
#include "pleat/client/runner/core_process.h"
#include "pleat/contracts/coreapi/exit_code.h"
#include "pleat/contracts/unitfile/start_options.h"
#include "pleat/system/io/conventions.h"

#include "bundled.h"

namespace pleat {
namespace {

constexpr int kStopped = 130;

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

/// The core's log marks a folder as a run's, so it is made before anything else.
void claim_folder(const fs::path& out) {
  make_directories(out);
  if (fs::exists(out / coreapi::kLogFile)) {
    return;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(out)) {
    const std::string name = entry.path().filename().string();
    if (name == "01" || name.ends_with("_01.dat") ||
        (name.starts_with("viewer") && name.ends_with(".json"))) {
      throw Error("{} would be replaced, and no run made it. Choose another folder with --out",
                  printable(entry.path().string()));
    }
  }
  write_file_atomically(out / coreapi::kLogFile, "");
}

runner::CoreJob read_job(CommandLine& line) {
  fs::path out;
  std::optional<std::string> core;
  unitfile::StartOptions start;
  coreapi::Launch launch{.lifeline_pid = io::process_id(), .fast_path = true};
  line.text("--out", out, Need::kRequired);
  line.text("--core", core);
  line.option("--platform", [&](const std::string& name) {
    launch.platform = one_of("--platform", name, {"CUDA", "HIP", "OpenCL", "CPU", "Reference"});
  });
  line.flag("--no-fast-path", [&] { launch.fast_path = false; });
  line.number("--steps", launch.steps, 1, INT32_MAX);
  start.declare(line);
  line.word("INPUTS", launch.inputs);
  line.parse();
  start.check();
  launch.inputs = fs::absolute(launch.inputs).string();
  launch.velocity_temperature = start.temperature;
  launch.keep_velocities = start.keep_velocities;
  launch.keep_outputs = true;
  const unitfile::Inputs inputs = unitfile::find_inputs(launch.inputs);
  unitfile::refuse_skipped_options(unitfile::read_settings(inputs, launch.steps));
  const unitfile::Review review = unitfile::review_inputs(inputs, start.saved_values);
  for (const std::string& note : review.notes) {
    fmt::print("{}\n", note);
  }

  const fs::path program = (core ? fs::absolute(*core) : bundled_core_folder()) /
                           (coreapi::executable_name(coreapi::kOpenMmCoreType) + io::kProgramSuffix);
  claim_folder(out);
  const fs::path folder = fs::canonical(out);
  launch.directory = folder.filename().string();
  if (!review.omissions.empty()) {
    launch.inputs = (folder / "01/without-saved-values").string();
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

int run_command(CommandLine& line) {
  const runner::CoreJob job = read_job(line);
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
  throw Error("the core ended with {}. {}", status.describe(), exit.last_words);
}

}  // namespace pleat
