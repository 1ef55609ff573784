#include "doctor_command.h"

#include <cstdio>

#include "pleat/client/doctor/report.h"
#include "pleat/host/gpus/probe.h"

namespace pleat {

int doctor_command(CommandLine& line, const std::optional<fs::path>& data_directory,
                   const std::optional<coreapi::Manifest>& core) {
  host::ProbeOptions options;
  bool as_json = false;
  std::optional<std::int64_t> seconds;
  line.flag("--json", as_json);
  line.flag("--cpu-devices", options.cpu_devices);
  line.text("--sysfs-root", options.sysfs_root);
  line.text("--dev-root", options.dev_root);
  line.number("--timeout", seconds, 1, 3600);
  line.parse();
  options.timeout = seconds ? std::chrono::seconds(*seconds) : options.timeout;
  if (data_directory) {
    options.gpu_list = *data_directory / "GPUs.txt";
  }

  const doctor::Report report{host::describe_system(), host::probe_devices(options), core,
                              sandbox::sandbox_support()};
  std::fputs((as_json ? doctor::to_json(report) : doctor::to_text(report)).c_str(), stdout);
  return report.healthy() ? 0 : 1;
}

}  // namespace pleat
