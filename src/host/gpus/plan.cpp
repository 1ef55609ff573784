#include "pleat/host/gpus/plan.h"

#include <algorithm>

#include <fmt/core.h>

#include "pleat/base/text.h"
#include "pleat/system/gpuapi/toolkit.h"
#include "pleat/system/io/library_path.h"

namespace pleat::host {
namespace {

/// The one that a core would load.
std::optional<fs::path> find_library(const std::string& name, const io::Environment& environment) {
  const io::LibraryPath path(environment);
  std::optional<fs::path> found = path.find(name);
  for (const fs::path& folder : gpuapi::toolkit_folders(environment)) {
    found = found ? found : path.find((folder / name).string());
  }
  return found;
}

/// A driver refuses the code of a later NVRTC, even of its own major version.
std::optional<Problem> toolkit_obstacle(const gpuapi::Device& device, int major,
                                        const io::Environment& environment) {
  constexpr std::string_view kStem = "libnvrtc.so.";
  std::error_code unknown;
  // The library's real name has its whole version.
  const std::string name =
      fs::canonical(find_library(fmt::format("{}{}", kStem, major), environment).value_or(""), unknown)
          .filename()
          .string();
  std::vector<std::string> numbers = split(name.starts_with(kStem) ? name.substr(kStem.size()) : "", ".");
  numbers.resize(2, "0");
  const std::string version = join(numbers, ".");
  if (compare_versions(version, device.driver) <= 0) {
    return std::nullopt;
  }
  return Problem{
      "toolkit-too-new",
      fmt::format("this core would use CUDA Toolkit {}, and the driver offers only CUDA {}",
                  printable(version), device.driver),
      fmt::format("Upgrade the driver, set CUDA_HOME to Toolkit {}, or ask the lab for the cuda{} core",
                  device.driver, major)};
}

int major_version(const std::string& version) {
  return parse_number<int>(version.substr(0, version.find('.'))).value_or(0);
}

std::optional<Problem> cuda_obstacle(const gpuapi::Device& device, const coreapi::CudaSupport& support,
                                     const io::Environment& environment) {
  if (const auto misfit = coreapi::cuda_misfit(support, device.compute, device.driver)) {
    const char* kind = compare_versions(device.compute, support.min_compute) < 0   ? "card-too-old"
                       : compare_versions(device.compute, support.max_compute) > 0 ? "card-too-new"
                                                                                   : "driver-too-old";
    return Problem{kind, misfit->reason, misfit->remedy};
  }
  if (support.bundled) {
    return std::nullopt;
  }
  const int major = major_version(support.min_driver);
  const std::vector<std::string> missing = missing_cuda_libraries(support.min_driver, environment);
  if (missing.empty()) {
    return toolkit_obstacle(device, major, environment);
  }
  return Problem{
      "no-cuda-toolkit",
      fmt::format("this core takes its CUDA libraries from the machine, which lacks {}",
                  join(missing, " and ")),
      fmt::format(
          "Install CUDA Toolkit {0} and set CUDA_HOME to its folder, or ask the lab for the cuda{0} core",
          major)};
}

std::optional<Problem> obstacle(const std::string& platform, const gpuapi::Device& device,
                                const coreapi::Manifest& core, const io::Environment& environment) {
  if (std::ranges::count(core.platforms, platform) == 0) {
    return Problem{"platform-not-in-core", fmt::format("this core was built without {}", platform),
                   fmt::format("Ask the lab for a core with {}", platform)};
  }
  if (const auto misfit = platform == "HIP" ? coreapi::hip_misfit(core, device.driver) : std::nullopt) {
    return Problem{"wrong-rocm", misfit->reason, misfit->remedy};
  }
  return platform == "CUDA" && core.cuda ? cuda_obstacle(device, *core.cuda, environment) : std::nullopt;
}

std::optional<coreapi::ApiIndex> index_of(const std::optional<gpuapi::Device>& device) {
  return device ? std::optional(coreapi::ApiIndex{device->platform_index, device->device_index})
                : std::nullopt;
}

/// The value that all the card's views report, or empty.
std::string agreed(const Gpu& gpu, std::string gpuapi::Device::*member) {
  std::optional<std::string> value;
  for (const auto* view : {&gpu.cuda, &gpu.hip, &gpu.opencl}) {
    if (*view) {
      value = !value || *value == (**view).*member ? (**view).*member : "";
    }
  }
  return value.value_or("");
}

}  // namespace

std::vector<std::string> missing_cuda_libraries(const std::string& cuda_version,
                                                const io::Environment& environment) {
  // cuFFT's version runs one behind the toolkit's.
  const int major = major_version(cuda_version);
  std::vector names{fmt::format("libnvrtc.so.{}", major), fmt::format("libcufft.so.{}", major - 1)};
  std::erase_if(names, [&](const std::string& name) { return find_library(name, environment).has_value(); });
  return names;
}

Plan plan(const Gpu& gpu, const std::optional<coreapi::Manifest>& core, const io::Environment& environment) {
  Plan result;
  for (const auto& [platform, view] :
       {std::pair{"CUDA", &gpu.cuda}, {"HIP", &gpu.hip}, {"OpenCL", &gpu.opencl}}) {
    if (!*view) {
      continue;
    }
    if (const std::optional<Problem> why =
            core ? obstacle(platform, **view, *core, environment) : std::nullopt) {
      result.skipped.push_back({platform, *why});
    } else {
      result.platforms.emplace_back(platform);
    }
  }
  return result;
}

coreapi::GpuChoice gpu_choice(const Gpu& gpu) {
  // The core looks for the card in each API by what it is given, so it is given only what every API reports.
  coreapi::GpuChoice choice{agreed(gpu, &gpuapi::Device::uuid),
                            agreed(gpu, &gpuapi::Device::pci),
                            gpu.vendor,
                            index_of(gpu.cuda),
                            index_of(gpu.hip),
                            index_of(gpu.opencl)};
  // Partitions of a card share its address, and are known by UUID.
  if (gpu.id == "gpu:" + gpu.uuid) {
    choice.uuid = gpu.uuid;
  }
  // If they have nothing in common, the best API's identity is still safer than an index.
  if (const auto& best = gpu.cuda ? gpu.cuda : gpu.hip; best && choice.uuid.empty() && choice.pci.empty()) {
    choice.uuid = best->uuid;
    choice.pci = best->pci;
  }
  return choice;
}

}  // namespace pleat::host
