// Lists GPUs through their drivers, opened at run time. This loads a driver into the calling process, so only
// a probe's child process and a core may call it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pleat::gpuapi {

struct Device {
  /// The indices that OpenMM's platform of the same API would take in this process.
  int platform_index = 0;
  int device_index = 0;
  std::string name;
  /// Lower-case 8-4-4-4-12 hexadecimal, or empty if the driver reports none.
  std::string uuid;
  /// Lower-case DDDD:BB:SS.F, or empty if the driver reports none.
  std::string pci;
  /// The PCI vendor, such as 0x10de.
  std::uint32_t vendor_id = 0;
  /// CUDA and HIP: the compute capability. OpenCL: the version of the standard.
  std::string compute;
  /// CUDA: the CUDA version that the driver offers, such as "13.0". Otherwise the driver's own version.
  std::string driver;
  std::uint64_t memory_bytes = 0;
  std::uint64_t max_work_group = 0;
  std::uint64_t local_memory_bytes = 0;
  bool double_precision = false;
  /// An OpenCL device that is really the processor, as PoCL's is.
  bool is_cpu = false;

  bool operator==(const Device&) const = default;
};

struct Listing {
  std::vector<Device> devices;
  /// Why there are none, in the loader's or driver's words.
  std::string error;
  /// Whether the API's library itself is absent, rather than failing.
  bool library_missing = false;
  /// Whether a library is there but the dynamic loader refuses it.
  bool load_failed = false;
  /// The API's own number for the failure, or 0.
  int error_code = 0;
};

Listing list_cuda();
Listing list_hip();
/// Every device of every driver that the OpenCL loader finds. The loader drops a driver that cannot load
/// without a word, so with no devices `error` names each such library and what the dynamic loader says of it.
Listing list_opencl();

}  // namespace pleat::gpuapi
