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

std::vector<protocol::GpuOffer> local_gpus() {
  std::vector<protocol::GpuOffer> offers;
  for (const host::Gpu& gpu : host::probe_devices({}).gpus) {
    if (gpu.usable()) {
      offers.push_back({.id = gpu.name,
                        .kind = gpu.vendor,
                        .cuda = offered_api(gpu.cuda),
                        .hip = offered_api(gpu.hip),
                        .opencl = offered_api(gpu.opencl)});
    }
  }
  std::ranges::sort(offers, {}, [](const protocol::GpuOffer& gpu) {
    return gpu.cuda  ? std::pair(0, gpu.cuda->device)
           : gpu.hip ? std::pair(1, gpu.hip->device)
                     : std::pair(2, gpu.opencl->device);
  });
  return offers;
}

}  // namespace pleat::server
