// The program that FahCore_50 starts. docs/core.md describes it.
#include <algorithm>
#include <cstdio>
#include <thread>

#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/exit_code.h"
#include "pleat/system/io/exit.h"
#include "pleat/system/io/file_lock.h"
#include "pleat/system/io/this_process.h"

#include "platform/devices.h"
#include "platform/plugins.h"
#include "process/tasks.h"

namespace pleat::core {
namespace {

using namespace std::chrono_literals;
using coreapi::Outcome;

/// For the handler of std::terminate, which takes no argument.
ClientLink* client_link = nullptr;

/// The program is FahCore_50 itself where that needs no launcher.
fs::path find_home() {
  const fs::path folder = io::own_executable().parent_path();
  return folder.filename() == "libexec" ? folder.parent_path() : folder;
}

coreapi::Manifest read_manifest(const fs::path& home) {
  const fs::path path = home / coreapi::kManifestFile;
  return coreapi::decode_manifest(read_file(path), path.string());
}

std::vector<std::string> describe(const coreapi::Manifest& manifest) {
  const auto row = [](std::string_view key, std::string_view value) {
    return fmt::format("{:>11}: {}", key, value);
  };
  return {row("Core", "Pleat OpenMM core"),
          row("Type", fmt::format("{:#x}", manifest.type)),
          row("Version", manifest.version),
          row("Variant", manifest.variant),
          row("OpenMM", OpenMM::Platform::getOpenMMVersion()),
          row("Platforms", join(manifest.platforms, " "))};
}

coreapi::Launch parse_launch(const std::vector<std::string>& arguments) {
  try {
    return coreapi::parse_arguments(arguments);
  } catch (const Error& error) {
    throw Fault({{Outcome::kHostFault, error.what()}, coreapi::kBadArguments});
  }
}

/// A core that has just been killed may hold the lock a moment longer.
io::FileLock lock_folder(const fs::path& folder) {
  make_directories(folder);
  const fs::path path = folder / "core.lock";
  for (const MonoTime deadline = mono_now() + 2s; mono_now() < deadline; std::this_thread::sleep_for(50ms)) {
    if (std::optional<io::FileLock> lock = io::FileLock::try_acquire(path)) {
      return std::move(*lock);
    }
  }
  throw Fault(make_ending(Outcome::kHostFault,
                          fmt::format("{} is in use by {}", folder.string(), io::FileLock::holder(path)),
                          "Stop that core, or wait for it to finish"));
}

/// OpenMM's PME on the CPU takes its number of threads from the environment, once. Beside a GPU it only tests
/// states, and should leave the processors to others.
void limit_pme_threads(const coreapi::Launch& launch) {
  const bool may_step_on_cpu = launch.platform.empty() ? !launch.gpu : to_lower(launch.platform) == "cpu";
  io::set_variable("OPENMM_CPU_THREADS", std::to_string(may_step_on_cpu ? cpu_threads(launch) : 1));
}

[[noreturn]] void run(const std::vector<std::string>& arguments, CoreLog& log, ClientLink& client) {
  const fs::path home = find_home();
  if (std::ranges::count(arguments, "--info") > 0 || arguments == std::vector<std::string>{"--version"}) {
    load_host_plugins(home);
    std::puts(join(describe(read_manifest(home)), "\n").c_str());
    std::fflush(stdout);
    io::exit_at_once(0);
  }
  const Session session{parse_launch(arguments), home, read_manifest(home), log, client};
  limit_pme_threads(session.launch);
  const io::FileLock lock = lock_folder(session.folder());
  try {
    log.open(session.folder());
    log.say("{:*^80}", " Log Started " + format_iso(wall_now()) + " ");
    for (const std::string& line : describe(session.manifest)) {
      log.say("{}", line);
    }
    log.say("{:>11}: {}", "Args", join(arguments, " "));
    log.say("{:*^80}", "");
    client.listen(session.launch);
    client.enter(coreapi::Phase::kLoading);
    load_host_plugins(home);
    client.conclude(session.launch.task == coreapi::Task::kSelfTest ? self_test(session)
                                                                    : work_on_unit(session));
  } catch (...) {
    // Here, so that the folder stays locked to the end.
    client.conclude(ending_of(std::current_exception()));
  }
}

}  // namespace
}  // namespace pleat::core

int main(int argc, char** argv) {
  using namespace pleat::core;
  pleat::io::ParentLink::hold_stop_requests();
  CoreLog log;
  client_link = new ClientLink(log);
  // Drivers and OpenMM throw from destructors and from threads of their own.
  std::set_terminate([] {
    const std::exception_ptr failure = std::current_exception();
    if (!failure) {
      std::abort();
    }
    client_link->conclude(ending_of(failure));
  });
  try {
    run({argv + 1, argv + argc}, log, *client_link);
  } catch (...) {
    client_link->conclude(ending_of(std::current_exception()));
  }
}
