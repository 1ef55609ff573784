// Finds this machine's GPUs. Every driver is opened in a timed child process of its own, so one that aborts
// or hangs costs only its own devices.
#pragma once

#include <optional>
#include <string>

#include "pleat/host/gpus/devices.h"
#include "pleat/system/io/process.h"

namespace pleat::host {

struct ProbeOptions {
  fs::path sysfs_root = "/sys";
  fs::path dev_root = "/dev";
  /// GPUs.txt. It need not exist.
  fs::path gpu_list;
  /// For each child. They all run at once.
  Duration timeout = std::chrono::seconds(60);
  /// Whether an OpenCL device that is really the processor, as PoCL's is, counts as a GPU.
  bool cpu_devices = false;
  /// The children's environment, and the source of CUDA_VISIBLE_DEVICES, OCL_ICD_VENDORS and the like.
  io::Environment environment = io::current_environment();
};

/// Blocks for up to the timeout. Whatever goes wrong with a driver is reported as a Problem. As the children
/// are not confined, NVIDIA's driver creates its device nodes now, which it could not do from inside the
/// sandbox.
Inventory probe_devices(const ProbeOptions& options);

/// The children are this same program, so a program that probes calls this first in main() and returns the
/// value if there is one.
std::optional<int> run_probe_if_asked(int argc, char** argv);

/// Changes when a card, a device node or a driver does. Loads no driver and starts no process.
std::string device_signature(const ProbeOptions& options);

}  // namespace pleat::host
