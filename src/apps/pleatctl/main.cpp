#include <array>

#include "pleat/base/command_line.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/client/runner/core_cache.h"
#include "pleat/host/gpus/probe.h"

#include "bundled.h"
#include "daemon_commands.h"
#include "demo_command.h"
#include "doctor_command.h"
#include "run_command.h"

namespace {

using namespace pleat;

constexpr std::string_view kHelp = R"(Usage: pleatctl [--data-directory DIR | --host HOST:PORT] COMMAND
Watches and steers pleatd. With neither flag it looks in the current folder, PLEAT_DATA_DIRECTORY,
~/.local/share/pleat and /var/lib/pleat (on Windows, %LOCALAPPDATA%\Pleat), and then on 127.0.0.1:36330.

With a running pleatd:
  status [--json]     What each slot is doing, or why it is not folding and what to do
  top [--interval SECONDS]
                      The status and the log, live; p pauses, u unpauses, f finishes and q quits
  log [-f] [-n LINES] [--slot SLOT] [--unit UNIT] [--level warning|error]
                      Print the log, or its last LINES; -f goes on following it
  history [--json | --csv] [--limit N]
                      Past units with their speed, energy and outcome, the newest first
  pause [SLOT] [--for 2h]
                      Stop folding, keeping the work; lasts across restarts
  unpause [SLOT]      Fold, and retry now whatever was waiting
  finish [SLOT]       Finish the current unit, then pause
  get [NAME] [--slot SLOT | --lab LAB]
                      Print an option, or all of them
  set NAME VALUE [--slot SLOT | --lab LAB] [--default] [--config FILE]
                      Change an option and save it; --default takes the place of VALUE
                      With pleatd stopped, or with --config, it changes the file alone
  hand-back UNIT      Return a unit with its checkpoint, for another client to continue
  dump UNIT           Give a unit up, losing its progress
  shutdown            Checkpoint and exit

With or without one:
  join URL [--fingerprint SHA256] [--name LAB] [--share N] [--user NAME] [--team N] [--config FILE] [--tls-ca-file FILE]
                      Add a lab, after checking its root certificate; a lab's link holds the fingerprint
  labs [--json]       The labs, with the share and the trouble of each
  leave LAB [--hand-back] [--config FILE]
                      Finish a lab's units, or hand them back, and then remove its cores, key and options
  machines [add | remove | pause | unpause | finish] [ADDRESS] [--json] [--config FILE]
                      List the other daemons with their state, change the list, or steer one or all of them
  import-fahclient [FOLDER] [--config FILE]
                      Take the name, team and passkey from FAHClient's data folder, where Pleat has none yet

On their own:
  doctor [--json]     The GPUs, the platform each would use, and how to mend any problem
  run INPUTS --out DIR [--platform CUDA|HIP|OpenCL|CPU|Reference] [--steps N] [--core DIR] [--no-fast-path]
      [--temperature KELVIN | --keep-velocities] [--saved-values keep|drop]
                      Fold a local folder; with the same --out again, resume it
  demo [--units N] [--out DIR]
                      Fold a small protein against a private server on this machine

Over TCP, and for machines add, PLEAT_PASSWORD gives the daemon's password. NO_COLOR turns colour off.
Exit codes: 0 success, 1 failure, 2 bad command line, 130 a run that was stopped.
)";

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

/// Where the daemon keeps its files, for the commands that look at this machine.
fs::path local_data_directory(const Target& target) {
  if (target.is_remote()) {
    throw UsageError("this command works on the machine that it runs on, so it takes no --host");
  }
  return target.folder_with(runner::DataDirectory{}.database()).value_or(fs::current_path());
}

int doctor(CommandLine& line, const Target& target) {
  const fs::path data_directory = local_data_directory(target);
  return doctor_command(line, data_directory, core_to_judge_by(data_directory));
}

template <int (*Run)(CommandLine&)>
int alone(CommandLine& line, const Target& target) {
  local_data_directory(target);
  return Run(line);
}

struct Command {
  std::string_view name;
  int (*run)(CommandLine&, const Target&);
};

constexpr auto kCommands = std::to_array<Command>({{"status", status_command},
                                                   {"top", top_command},
                                                   {"log", log_command},
                                                   {"history", history_command},
                                                   {"pause", pause_command},
                                                   {"unpause", unpause_command},
                                                   {"finish", finish_command},
                                                   {"get", get_command},
                                                   {"set", set_command},
                                                   {"hand-back", hand_back_command},
                                                   {"dump", dump_command},
                                                   {"shutdown", shutdown_command},
                                                   {"join", join_command},
                                                   {"labs", labs_command},
                                                   {"leave", leave_command},
                                                   {"machines", machines_command},
                                                   {"import-fahclient", import_command},
                                                   {"doctor", doctor},
                                                   {"run", alone<run_command>},
                                                   {"demo", alone<demo_command>}});

/// The command's own lines of the help.
std::string help_for(const Command& command) {
  std::string text;
  bool inside = false;
  for (const std::string& line : split(kHelp, "\n")) {
    inside = line.starts_with(fmt::format("  {} ", command.name)) || (inside && line.starts_with("   "));
    text += inside ? line + "\n" : "";
  }
  return fmt::format("{}\n\n{}", kHelp.substr(0, kHelp.find('\n')), text);
}

int run(CommandLine line) {
  bool help = false;
  bool wants_version = false;
  std::optional<std::string> folder;
  std::optional<std::string> host;
  std::optional<std::string> name;
  line.flag("--help", help);
  line.flag("--version", wants_version);
  line.text("--data-directory", folder);
  line.text("--host", host);
  line.word("COMMAND", name, Need::kOptional);
  const std::vector<std::string> rest = line.parse_known();
  if (wants_version) {
    fmt::print("pleatctl {}\n", version());
    return 0;
  }
  if (help || name == "help") {
    const std::optional<std::string> topic = name != "help" ? name
                                             : rest.empty() ? std::nullopt
                                                            : std::optional(rest[0]);
    fmt::print("{}", topic ? help_for(find_command(kCommands, *topic)) : std::string(kHelp));
    return 0;
  }
  const Target target(folder, host);
  CommandLine own(rest);
  return name ? find_command(kCommands, *name).run(own, target) : throw UsageError("COMMAND is missing");
}

}  // namespace

int main(int argc, char** argv) {
  if (const std::optional<int> code = host::run_probe_if_asked(argc, argv)) {
    return *code;
  }
  return run_program("pleatctl", [&] { return run(CommandLine({argv + 1, argv + argc})); });
}
