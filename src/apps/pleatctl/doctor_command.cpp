#include "doctor_command.h"

#include <cstdio>

#include "pleat/client/doctor/report.h"
#include "pleat/host/gpus/probe.h"

namespace pleat {

int doctor_command(Arguments& arguments, const std::optional<fs::path>& data_directory,
                   const std::optional<coreapi::Manifest>& core) {
  host::ProbeOptions options;
  const bool as_json = arguments.flag("--json");
  options.cpu_devices = arguments.flag("--cpu-devices");
  options.sysfs_root = arguments.option("--sysfs-root").value_or(options.sysfs_root);
  options.dev_root = arguments.option("--dev-root").value_or(options.dev_root);
  if (const auto seconds = arguments.integer_option("--timeout", 1, 3600)) {
    options.timeout = std::chrono::seconds(*seconds);
  }
  arguments.finish();
  if (data_directory) {
    options.gpu_list = *data_directory / "GPUs.txt";
  }

  const doctor::Report report{host::describe_system(), host::probe_devices(options), core,
                              sandbox::sandbox_support()};
  std::fputs((as_json ? doctor::to_json(report) : doctor::to_text(report)).c_str(), stdout);
  return report.healthy() ? 0 : 1;
}

}  // namespace pleat
