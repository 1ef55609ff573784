#include "local_gpus.h"

#include <algorithm>

#include "pleat/host/gpus/probe.h"

namespace pleat::server {
namespace {

std::optional<protocol::GpuApi> offered_api(const std::optional<gpuapi::Device>& device) {
  if (!device) {
    return std::nullopt;
  }
  return protocol::GpuApi{device->platform_index, device->device_index, device->compute, device->driver};
}

}  // namespace

std::vector<LocalGpu> local_gpus() {
  std::vector<LocalGpu> gpus;
  for (const host::Gpu& gpu : host::probe_devices({}).gpus) {
    if (gpu.usable()) {
      gpus.push_back({{.id = gpu.name,
                       .kind = gpu.vendor,
                       .cuda = offered_api(gpu.cuda),
                       .hip = offered_api(gpu.hip),
                       .opencl = offered_api(gpu.opencl)},
                      gpu.opencl ? gpu.opencl_library : ""});
    }
  }
  std::ranges::sort(gpus, {}, [](const LocalGpu& gpu) {
    const protocol::GpuOffer& offer = gpu.offer;
    return offer.cuda  ? std::pair(0, offer.cuda->device)
           : offer.hip ? std::pair(1, offer.hip->device)
                       : std::pair(2, offer.opencl->device);
  });
  return gpus;
}

}  // namespace pleat::server
