#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/client/config/options.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/daemon/daemon.h"
#include "pleat/host/gpus/probe.h"
#include "pleat/host/machine/system.h"
#include "pleat/system/sandbox/sandbox.h"

#include "commands.h"

namespace pleat::pleatd {

void print_help() {
  fmt::print(
      "Usage: pleatd [--config FILE] [--NAME=VALUE ...]\n"
      "Fetches work units, folds them, and returns the results.\n\n"
      "  --config FILE    Read FILE instead of config.xml in the data directory\n"
      "  --check-config   Check the options and exit\n"
      "  --print          Print the effective options as XML\n"
      "  --info           Describe this machine\n"
      "  --lspci          List the GPUs\n"
      "  --configure      Ask for a user, team and passkey, and save them\n"
      "  --chdir DIR      Change to DIR first\n"
      "  --finish         Finish the units at hand, send them and exit\n"
      "  --send           Send the waiting results and exit\n"
      "  --dump UNIT      Give up a unit, or all, and exit\n"
      "  --queue-info     List the units and exit\n"
      "  --lifeline PID   Stop when that process ends\n"
      "  --send-command TEXT   Give a command to a running pleatd\n"
      "  --send-pause [SLOT]   Pause a running pleatd\n"
      "  --send-unpause [SLOT]   Unpause a running pleatd\n"
      "  --send-finish [SLOT]   Have a running pleatd finish its units\n"
      "  -v               Log more detail\n"
      "  --version, --help\n\n"
      "Each option below is a flag, or <NAME v='VALUE'/> in config.xml, or a variable PLEAT_NAME.\n"
      "A flag wins over a variable, and that over the file.\n");
  for (const config::Option& option : config::options()) {
    fmt::print("\n  --{}={}\n      {}{}\n", option.name, option.default_value, option.help,
               option.choices.empty() ? "" : fmt::format(" ({})", join(split(option.choices), ", ")));
  }
}

void print_info() {
  const host::System system = host::describe_system();
  fmt::print(
      "Pleat:    {}\n{:10}{}\n{}CPU:      {}, {} usable\nMemory:   {}\nSandbox:  {}\n"
      "For the GPUs, run pleatctl doctor.\n",
      version(), system.os_name + ":", system.kernel_release,
      system.glibc_version.empty() ? "" : "glibc:    " + system.glibc_version + "\n", system.cpu.brand,
      system.usable_cpus, format_size(system.total_memory_bytes), sandbox::sandbox_support().describe());
}

void print_gpus(const config::Config& config) {
  const config::Settings settings = config::to_settings(config);
  const host::Inventory found = host::probe_devices({.sysfs_root = settings.sysfs_root,
                                                     .dev_root = settings.dev_root,
                                                     .timeout = settings.probe_timeout,
                                                     .cpu_devices = settings.opencl_cpu_devices});
  fmt::print("VendorID:DeviceID:PCI Address:Description\n");
  for (const host::Gpu& gpu : found.gpus) {
    fmt::print("0x{:04x}:0x{:04x}:{}:{}\n", gpu.vendor_id, gpu.device_id, gpu.pci, gpu.name);
  }
}

void print_verdict(const config::Config& config) {
  for (const std::string& warning : config.warnings) {
    fmt::print(stderr, "pleatd: warning: {}\n", warning);
  }
  daemon::check(config);
  fmt::print("{}\n", config.file.empty() ? "There is no config.xml; the options are valid"
                                         : config.file.string() + " is valid");
}

}  // namespace pleat::pleatd
