#include <algorithm>
#include <cstdio>

#include "pleat/base/arguments.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/config/options.h"
#include "pleat/daemon/daemon.h"
#include "pleat/host/probe.h"
#include "pleat/host/system.h"
#include "pleat/sandbox/sandbox.h"

namespace {

using namespace pleat;

void print_help() {
  fmt::print(
      "Usage: pleatd [--config FILE] [--NAME=VALUE ...]\n"
      "Fetches work units, folds them, and returns the results.\n\n"
      "  --config FILE    Read FILE instead of config.xml in the data directory\n"
      "  --check-config   Check the options and exit\n"
      "  --print          Print the effective options as XML\n"
      "  --info           Describe this machine\n"
      "  --version, --help\n\n"
      "Each option below is a flag, or <NAME v='VALUE'/> in config.xml. A flag wins.\n");
  for (const config::Option& option : config::options()) {
    fmt::print("\n  --{}={}\n      {}{}\n", option.name, option.default_value, option.help,
               option.choices.empty() ? "" : fmt::format(" ({})", join(split(option.choices), ", ")));
  }
}

void print_info() {
  const host::System system = host::describe_system();
  fmt::print(
      "Pleat:    {}\nLinux:    {}\nglibc:    {}\nCPU:      {}, {} usable\nMemory:   {}\nSandbox:  {}\n"
      "For the GPUs, run pleatctl doctor.\n",
      version(), system.kernel_release, system.glibc_version, system.cpu.brand, system.usable_cpus,
      format_size(system.total_memory_bytes), sandbox::sandbox_support().describe());
}

int run(std::vector<std::string> words) {
  const auto take = [&](const char* flag) { return std::erase(words, flag) > 0; };
  if (take("--help") || take("-h")) {
    print_help();
  } else if (take("--version")) {
    fmt::print("pleatd {}\n", version());
  } else if (take("--info")) {
    print_info();
  } else if (take("--print")) {
    fmt::print("{}", config::to_xml(config::load_config(words)));
  } else if (take("--check-config")) {
    const config::Config config = config::load_config(words);
    for (const std::string& warning : config.warnings) {
      fmt::print(stderr, "pleatd: warning: {}\n", warning);
    }
    pleat::daemon::check(config);
    fmt::print("{}\n", config.file.empty() ? "There is no config.xml; the options are valid"
                                           : config.file.string() + " is valid");
  } else {
    return pleat::daemon::run(config::load_config(words));
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (const std::optional<int> code = host::run_probe_if_asked(argc, argv)) {
    return *code;
  }
  return run_program("pleatd", [&] { return run({argv + 1, argv + argc}); });
}
