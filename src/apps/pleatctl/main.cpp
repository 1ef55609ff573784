#include "pleat/base/arguments.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/control/command_socket.h"
#include "pleat/host/probe.h"
#include "pleat/runner/core_cache.h"

#include "bundled.h"
#include "demo_command.h"
#include "doctor_command.h"
#include "run_command.h"

namespace {

using namespace pleat;

constexpr const char* kHelp = R"(Usage: pleatctl [--data-directory DIR] COMMAND

With a running pleatd (found in DIR, by default the current folder, then /var/lib/pleat):
  status [--json]     What each slot is doing, or why it is not folding
  pause [SLOT]        Stop folding, keeping the work; lasts across restarts
  unpause [SLOT]      Fold, and retry now whatever was waiting
  finish [SLOT]       Finish the current unit, then pause
  hand-back UNIT      Return a unit with its checkpoint, for another client to continue
  dump UNIT           Give a unit up, losing its progress
  shutdown            Checkpoint and exit

On their own:
  doctor [--json]     The GPUs, the platform each would use, and how to mend any problem
  run INPUTS --out DIR [--platform CUDA|HIP|OpenCL|CPU|Reference] [--steps N] [--core DIR]
                      Fold a local folder; with the same --out again, resume it
  demo [--units N] [--out DIR]
                      Fold a small protein against a private server on this machine

Exit codes: 0 success, 1 failure, 2 bad command line, 130 a run that was stopped.
)";

fs::path default_data_directory() {
  const fs::path service = "/var/lib/pleat";
  std::error_code ignored;
  return !fs::exists(control::kSocketName, ignored) && fs::exists(service, ignored) ? service
                                                                                    : fs::current_path();
}

/// The core that the daemon uses, or else the one that came with Pleat.
std::optional<coreapi::Manifest> core_to_judge_by(const fs::path& data_directory) {
  try {
    if (std::optional<coreapi::Manifest> cached = runner::CoreCache({data_directory}).newest_manifest()) {
      return cached;
    }
    const fs::path file = bundled_core_folder() / coreapi::kManifestFile;
    return coreapi::decode_manifest(read_file(file), file.string());
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

std::string daemon_command_line(const std::string& command, Arguments& arguments) {
  if (command == "status") {
    return arguments.flag("--json") ? "status-json" : "status";
  }
  if (command == "pause" || command == "unpause" || command == "finish") {
    return command + " " + arguments.word().value_or("");
  }
  if (command == "dump" || command == "hand-back") {
    return command + " " + arguments.required_word("UNIT");
  }
  if (command == "shutdown") {
    return command;
  }
  const std::optional<std::string> meant = closest_match(
      command,
      {"status", "pause", "unpause", "finish", "hand-back", "dump", "shutdown", "doctor", "run", "demo"});
  throw UsageError("there is no command '{}'{}", printable(command, 40),
                   meant ? "; did you mean " + *meant + "?" : "");
}

int run(Arguments arguments) {
  if (arguments.flag("--help") || arguments.flag("-h")) {
    fmt::print("{}", kHelp);
    return 0;
  }
  if (arguments.flag("--version")) {
    fmt::print("pleatctl {}\n", version());
    return 0;
  }
  const fs::path data_directory = arguments.option("--data-directory").value_or(default_data_directory());
  const std::string command = arguments.required_word("COMMAND");
  if (command == "doctor") {
    return doctor_command(arguments, data_directory, core_to_judge_by(data_directory));
  }
  if (command == "run") {
    return run_command(arguments);
  }
  if (command == "demo") {
    return demo_command(arguments);
  }
  const std::string line = daemon_command_line(command, arguments);
  arguments.finish();
  fmt::print("{}", control::send_command(data_directory, line));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (const std::optional<int> code = host::run_probe_if_asked(argc, argv)) {
    return *code;
  }
  return run_program("pleatctl", [&] { return run({argc, argv}); });
}
