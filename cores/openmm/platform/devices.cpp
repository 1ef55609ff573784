#include "devices.h"

#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/exit_code.h"
#include "pleat/system/gpuapi/listing.h"
#include "pleat/system/gpuapi/toolkit.h"
#include "pleat/system/io/this_process.h"

#include "fastpath/support.h"
#include "plugins.h"

namespace pleat::core {
namespace {

constexpr const char* kAskDoctor = "Run 'pleatctl doctor' for the cause and the fix";

const std::optional<coreapi::ApiIndex>& index_for(const coreapi::GpuChoice& gpu,
                                                  const std::string& platform) {
  return platform == "CUDA" ? gpu.cuda : platform == "HIP" ? gpu.hip : gpu.opencl;
}

std::vector<gpuapi::Device> list_devices(const std::string& platform) {
  gpuapi::Listing listing = platform == "CUDA"  ? gpuapi::list_cuda()
                            : platform == "HIP" ? gpuapi::list_hip()
                                                : gpuapi::list_opencl();
  if (listing.devices.empty()) {
    throw Unavailable(listing.error.empty() ? "the driver lists no device" : listing.error, kAskDoctor);
  }
  return std::move(listing.devices);
}

gpuapi::Device chosen_device(const std::vector<gpuapi::Device>& devices, const coreapi::GpuChoice& gpu,
                             const std::string& platform) {
  std::string uuid = to_lower(gpu.uuid);
  if (uuid.starts_with("gpu-")) {
    uuid.erase(0, 4);
  }
  const std::string pci = to_lower(gpu.pci);
  const coreapi::ApiIndex index = index_for(gpu, platform).value_or(coreapi::ApiIndex{});
  const auto has_uuid = [&](const gpuapi::Device& device) { return !uuid.empty() && device.uuid == uuid; };
  const auto is_in_place = [&](const gpuapi::Device& device) {
    if (uuid.empty() && pci.empty()) {
      return index == coreapi::ApiIndex{device.platform_index, device.device_index};
    }
    return !pci.empty() && device.pci == pci;
  };
  auto found = std::ranges::find_if(devices, has_uuid);
  if (found == devices.end()) {
    found = std::ranges::find_if(devices, is_in_place);
  }
  if (found == devices.end()) {
    const std::string wanted = !uuid.empty()  ? "UUID " + uuid
                               : !pci.empty() ? "PCI address " + pci
                                              : fmt::format("index {}:{}", index.platform, index.device);
    throw Unavailable(fmt::format("none of the {} {} devices has the {}", devices.size(), platform, wanted),
                      kAskDoctor);
  }
  return *found;
}

gpuapi::Device find_device(const coreapi::Launch& launch, const std::string& platform) {
  const std::vector<gpuapi::Device> devices = list_devices(platform);
  if (launch.gpu) {
    return chosen_device(devices, *launch.gpu, platform);
  }
  if (const auto gpu = std::ranges::find(devices, false, &gpuapi::Device::is_cpu); gpu != devices.end()) {
    return *gpu;
  }
  if (launch.platform.empty()) {
    throw Unavailable("its only devices are processors", kAskDoctor);
  }
  return devices.front();
}

Target host_target(const Session& session, const std::string& platform) {
  Target target{.platform = &load_platform(session.home, platform),
                .identity = {.platform = platform, .device_name = "CPU", .precision = "double"},
                .label = platform};
  if (platform == "CPU") {
    const int threads = cpu_threads(session.launch);
    target.properties["Threads"] = std::to_string(threads);
    target.identity.precision = "mixed";
    target.label += fmt::format(" with {} thread{}", threads, threads == 1 ? "" : "s");
  }
  return target;
}

bool is_shipped(const Session& session, const std::string& platform) {
  return std::ranges::count(session.manifest.platforms, platform) > 0;
}

std::string absence_of(const Session& session, const std::string& platform) {
  return fmt::format("this core for {} has no platform '{}'", coreapi::os_name(session.manifest.os),
                     platform);
}

Target gpu_target(const Session& session, const std::string& platform, const std::string& plugin,
                  const PlatformOptions& options) {
  if (!is_shipped(session, platform)) {
    throw Unavailable(
        absence_of(session, platform),
        fmt::format("Ask the lab for a core that has {}. This one uses a card through OpenCL", platform));
  }
  const gpuapi::Device device = find_device(session.launch, platform);
  if (platform == "CUDA" && session.manifest.cuda) {
    if (const auto misfit = coreapi::cuda_misfit(*session.manifest.cuda, device.compute, device.driver)) {
      throw Unavailable(misfit->reason, misfit->remedy);
    }
  }
  if (const auto misfit =
          platform == "HIP" ? coreapi::hip_misfit(session.manifest, device.driver) : std::nullopt) {
    throw Unavailable(misfit->reason, misfit->remedy);
  }
  const bool has_doubles = platform != "OpenCL" || device.double_precision;
  const std::string precision = !options.precision.empty() ? options.precision
                                : has_doubles              ? "mixed"
                                                           : "single";
  if (precision != "single" && !has_doubles) {
    throw Unavailable(fmt::format("the unit needs {} precision, and {} has no double-precision arithmetic",
                                  precision, device.name),
                      "Exclude this project from the slot, or use another card");
  }
  Target target{
      .platform = &load_platform(session.home, plugin),
      .properties = {{"DeviceIndex", std::to_string(device.device_index)}, {"Precision", precision}},
      .identity = {platform, device.name, device.uuid, device.pci, precision},
      .label = fmt::format("{} and gpu {}", platform, device.device_index),
      .memory_bytes = device.memory_bytes};
  if (options.tuning_for) {
    target.tuning = options.tuning_for(target.identity);
  }
  if (platform == "OpenCL") {
    target.properties["OpenCLPlatformIndex"] = std::to_string(device.platform_index);
    target.label =
        fmt::format("OpenCL on platformId {} and gpu {}", device.platform_index, device.device_index);
  }
  return target;
}

std::vector<std::string> offered_platforms(const Session& session) {
  const coreapi::Launch& launch = session.launch;
  if (!launch.platform.empty()) {
    for (const std::string& name : session.manifest.platforms) {
      if (to_lower(name) == to_lower(launch.platform)) {
        return {name};
      }
    }
    throw Fault({{coreapi::Outcome::kHostFault, absence_of(session, launch.platform),
                  "Choose one of " + join(session.manifest.platforms, ", ")},
                 coreapi::kBadArguments});
  }
  if (!launch.gpu) {
    std::vector<std::string> order{"CUDA", "HIP", "OpenCL", "CPU"};
    std::erase_if(order, [&](const std::string& name) {
      return name != "CPU" && (launch.cpus > 0 || !is_shipped(session, name));
    });
    return order;
  }
  std::vector<std::string> order{"CUDA", "HIP", "OpenCL"};
  if (launch.gpu->vendor == "amd") {
    std::swap(order[0], order[1]);
  }
  std::erase_if(order, [&](const std::string& name) { return !index_for(*launch.gpu, name); });
  return order;
}

}  // namespace

bool is_host_platform(std::string_view name) {
  return name == "CPU" || name == "Reference";
}

bool has_blocking_sync(std::string_view name) {
  return name == "CUDA" || name == "HIP";
}

std::map<std::string, std::string> Target::all_properties() const {
  std::map<std::string, std::string> all = properties;
  if (identity.fast_path) {
    return all;
  }
  if (!is_host_platform(identity.platform)) {
    all["DisablePmeStream"] = fmt::format("{}", tuning.disable_pme_stream);
  }
  if (has_blocking_sync(identity.platform)) {
    all["UseBlockingSync"] = fmt::format("{}", tuning.blocking_sync);
  }
  return all;
}

bool is_mps_client() {
  // Where the driver cannot say, that leaves the socket to go by.
  const char* sockets = std::getenv("CUDA_MPS_PIPE_DIRECTORY");
  return gpuapi::driver_uses_mps().value_or(true) && sockets != nullptr &&
         fs::exists(fs::path(sockets) / "control");
}

int cpu_threads(const coreapi::Launch& launch) {
  return launch.cpus > 0 ? launch.cpus : io::allowed_cpus();
}

std::vector<std::string> platform_order(const Session& session, const PlatformOptions& options) {
  const std::vector<std::string> offered = offered_platforms(session);
  std::vector<std::string> order = offered;
  std::erase_if(order, [&](const std::string& name) {
    return !options.allowed.empty() &&
           std::ranges::count(options.allowed, is_host_platform(name) ? "CPU" : name) == 0;
  });
  if (order.empty() && !offered.empty()) {
    throw Fault({{coreapi::Outcome::kHostFault,
                  fmt::format("the project allows only {}, and this slot has only {}",
                              printable(join(options.allowed, " or "), 100), join(offered, " and ")),
                  kAskDoctor},
                 coreapi::kGpuUnavailableError});
  }
  if (options.precision == "double" && !(session.launch.allow_mixed && !session.launch.inputs.empty())) {
    std::ranges::replace(order, std::string("CPU"), std::string("Reference"));
  }
  return order;
}

Target find_target(const Session& session, const std::string& platform, const PlatformOptions& options) {
  if (is_host_platform(platform)) {
    return host_target(session, platform);
  }
  return gpu_target(session, platform, platform, options);
}

Target find_fast_target(const Session& session, const PlatformOptions& options) {
  Target target = gpu_target(session, "CUDA", fast::kPlatformName, options);
  target.identity.fast_path = true;
  return target;
}

std::string kernels_of(const coreapi::Opened& identity) {
  return identity.fast_path ? "fast" : "stock";
}

std::string remedy_for_error(const Session& session, const std::string& platform, std::string_view error) {
  const std::string text = to_lower(error);
  const auto mentions = [&](std::string_view words) { return text.find(words) != std::string::npos; };
  if (const auto& cuda = session.manifest.cuda;
      platform == "CUDA" && cuda && !cuda->bundled && mentions("(222)")) {
    return fmt::format(
        "The CUDA Toolkit is newer than the driver. Upgrade the driver, set CUDA_HOME to Toolkit {}, or ask "
        "the lab for a core that carries CUDA",
        cuda->min_driver);
  }
  if (platform == "CUDA" && session.manifest.cuda && (mentions("(218)") || mentions("(222)"))) {
    return fmt::format("Upgrade to NVIDIA driver {} or newer", session.manifest.cuda->min_driver_release);
  }
  if (mentions("out_of_memory") || mentions("outofmemory") || mentions("out of memory")) {
    return "Close other programs that use the card's memory";
  }
  if (mentions("out_of_resources") || mentions("too many resources")) {
    return "Upgrade the driver, or ask the lab for a core that suits this card";
  }
  return "Upgrade the driver, and undo any overclocking";
}

}  // namespace pleat::core
