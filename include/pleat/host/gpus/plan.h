// Which OpenMM platforms a card can use with a given core, and why not the others.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/coreapi/manifest.h"
#include "pleat/host/gpus/devices.h"
#include "pleat/system/io/process.h"

namespace pleat::host {

struct SkippedPlatform {
  std::string platform;
  Problem why;

  bool operator==(const SkippedPlatform&) const = default;
};

struct Plan {
  /// Best first: CUDA or HIP, then OpenCL. Empty if the card cannot run this core.
  std::vector<std::string> platforms;
  /// Those whose driver lists the card, yet which this core cannot use. Why a driver does not list the card
  /// is in Gpu::problems.
  std::vector<SkippedPlatform> skipped;

  bool operator==(const Plan&) const = default;
};

/// Without a manifest, every API that lists the card is taken to work. `environment` says where libraries
/// are.
Plan plan(const Gpu& gpu, const std::optional<coreapi::Manifest>& core,
          const io::Environment& environment = io::current_environment());

/// Those libraries of that version's Toolkit, such as "13.0", that a core without its own would not find.
std::vector<std::string> missing_cuda_libraries(
    const std::string& cuda_version, const io::Environment& environment = io::current_environment());

/// What to tell a core so that it opens this card and no other.
coreapi::GpuChoice gpu_choice(const Gpu& gpu);

}  // namespace pleat::host
