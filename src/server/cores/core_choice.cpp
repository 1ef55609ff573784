#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "pleat/base/text.h"
#include "pleat/server/cores/cores.h"

namespace pleat::server {
namespace {

using coreapi::Manifest;
using coreapi::Misfit;

/// Worst first. Without CUDA, the libraries that a large variant bundles would be a useless download.
enum class Fit { kLargeWithoutCuda, kWithoutCuda, kHostCuda, kBundledCuda };

struct Candidate {
  const CoreRecord* core;
  Fit fit;
  std::string cuda_version;
};

bool has_platform(const Manifest& manifest, std::string_view name) {
  return std::ranges::count(manifest.platforms, name) > 0;
}

Fit fit_without_cuda(const Manifest& manifest) {
  return manifest.cuda && manifest.cuda->bundled ? Fit::kLargeWithoutCuda : Fit::kWithoutCuda;
}

std::variant<Fit, Misfit> fit_gpu(const Manifest& manifest, const protocol::GpuOffer& gpu) {
  std::optional<Misfit> misfit;
  if (gpu.cuda && manifest.cuda && has_platform(manifest, "CUDA")) {
    misfit = coreapi::cuda_misfit(*manifest.cuda, printable(gpu.cuda->compute, 20),
                                  printable(gpu.cuda->driver, 20));
    if (!misfit) {
      return manifest.cuda->bundled ? Fit::kBundledCuda : Fit::kHostCuda;
    }
  }
  const bool has_hip = gpu.hip && has_platform(manifest, "HIP");
  const std::optional<Misfit> hip =
      has_hip ? coreapi::hip_misfit(manifest, printable(gpu.hip->driver, 20)) : std::nullopt;
  if ((has_hip && !hip) || (gpu.opencl && has_platform(manifest, "OpenCL"))) {
    return fit_without_cuda(manifest);
  }
  misfit = hip ? hip : misfit;
  if (!has_platform(manifest, "CUDA") && !has_platform(manifest, "HIP") && has_platform(manifest, "OpenCL")) {
    return Misfit{
        fmt::format("the core for {} uses a card only through OpenCL, which this card does not offer or "
                    "the project does not allow",
                    coreapi::os_name(manifest.os)),
        "Install the card's OpenCL driver, or wait for a project that allows OpenCL"};
  }
  return misfit.value_or(
      Misfit{fmt::format("the card offers none of the core's platforms ({})", join(manifest.platforms, ", ")),
             "Install the card's CUDA, HIP or OpenCL driver; pleatctl doctor says what is missing"});
}

/// `gpu` is null for the CPUs.
std::variant<Candidate, Misfit> fit_core(const CoreRecord& core, const protocol::GpuOffer* gpu) {
  if (core.manifest.empty()) {
    return Candidate{&core, Fit::kWithoutCuda};
  }
  const Manifest& manifest = manifest_of(core);
  if (gpu == nullptr) {
    if (has_platform(manifest, "CPU") || has_platform(manifest, "Reference")) {
      return Candidate{&core, fit_without_cuda(manifest)};
    }
    return Misfit{"the core cannot run on CPUs", "Fold on a GPU"};
  }
  const std::variant<Fit, Misfit> fit = fit_gpu(manifest, *gpu);
  if (const auto* misfit = std::get_if<Misfit>(&fit)) {
    return *misfit;
  }
  return Candidate{&core, std::get<Fit>(fit),
                   std::get<Fit>(fit) == Fit::kBundledCuda ? manifest.cuda->min_driver : ""};
}

bool is_better(const Candidate& one, const Candidate& other) {
  return std::tuple(compare_versions(one.core->version, other.core->version), one.fit,
                    compare_versions(one.cuda_version, other.cuda_version)) > std::tuple(0, other.fit, 0);
}

/// Each variant may miss for its own reason, and any one remedy would do.
Misfit combine(const std::vector<Misfit>& misfits) {
  std::vector<std::string> reasons;
  std::vector<std::string> remedies;
  for (const Misfit& misfit : misfits) {
    if (reasons.size() < 3 && std::ranges::count(reasons, misfit.reason) == 0) {
      reasons.push_back(misfit.reason);
      if (std::ranges::count(remedies, misfit.remedy) == 0) {
        remedies.push_back(misfit.remedy);
      }
    }
  }
  return {"no core fits: " + join(reasons, "; "), join(remedies, ". Or: ")};
}

Misfit why_none_is_offered(const std::vector<CoreRecord>& cores, std::string_view os) {
  if (cores.empty()) {
    return {"the lab has not published a core yet", "Ask the lab to run pleat-server publish-core"};
  }
  const std::string name = coreapi::os_name(os);
  if (std::ranges::none_of(cores, [&](const CoreRecord& core) { return runs_on(core, os); })) {
    return {"the lab has no core for " + name, "Ask the lab to publish one, or fold on another system"};
  }
  return {"the lab has no released core for " + name, "Ask the lab to run pleat-server release-core"};
}

}  // namespace

const Manifest& manifest_of(const CoreRecord& core) {
  static std::mutex mutex;
  static std::map<std::string, Manifest> decoded;
  const std::lock_guard lock(mutex);
  auto found = decoded.find(core.manifest);
  if (found == decoded.end()) {
    found = decoded.emplace(core.manifest, coreapi::decode_manifest(core.manifest, core.key)).first;
  }
  return found->second;
}

bool runs_on(const CoreRecord& core, std::string_view os) {
  return core.manifest.empty() ? os != coreapi::kWindows : manifest_of(core).os == os;
}

std::vector<std::string> features_of(const CoreRecord& core) {
  return core.manifest.empty() ? std::vector<std::string>() : manifest_of(core).features;
}

std::vector<CoreRecord> cores_with(const std::vector<std::string>& features, std::vector<CoreRecord> cores) {
  std::erase_if(cores, [&](const CoreRecord& core) {
    return std::ranges::any_of(features, [&](const std::string& feature) {
      return std::ranges::count(features_of(core), feature) == 0;
    });
  });
  return cores;
}

std::variant<CoreChoice, Misfit> choose_core(const std::vector<CoreRecord>& cores,
                                             const protocol::Request& request) {
  const auto is_offered = [&](const CoreRecord& core) {
    return (core.state == CoreState::kReleased || (core.state == CoreState::kBeta && request.beta)) &&
           runs_on(core, request.os_type);
  };
  if (std::ranges::none_of(cores, is_offered)) {
    return why_none_is_offered(cores, request.os_type);
  }
  std::vector<const protocol::GpuOffer*> devices;
  devices.reserve(request.gpus.size() + 1);
  for (const protocol::GpuOffer& gpu : request.gpus) {
    devices.push_back(&gpu);
  }
  if (request.cpu.count > 0) {
    devices.push_back(nullptr);
  }
  if (devices.empty()) {
    return Misfit{"the request offers no GPU and no CPU", "Enable a GPU or some CPUs"};
  }
  std::vector<Misfit> misfits;
  for (const protocol::GpuOffer* gpu : devices) {
    std::optional<Candidate> best;
    for (const CoreRecord& core : cores) {
      if (!is_offered(core)) {
        continue;
      }
      const std::variant<Candidate, Misfit> fit = fit_core(core, gpu);
      if (const auto* misfit = std::get_if<Misfit>(&fit)) {
        misfits.push_back(*misfit);
      } else if (!best || is_better(std::get<Candidate>(fit), *best)) {
        best = std::get<Candidate>(fit);
      }
    }
    if (best) {
      return CoreChoice{*best->core, gpu != nullptr ? std::optional(gpu->id) : std::nullopt};
    }
  }
  return combine(misfits);
}

std::optional<std::string> cuda_warning(const std::vector<CoreRecord>& cores) {
  std::string newest;
  for (const CoreRecord& core : cores) {
    if (core.state == CoreState::kReleased && runs_on(core, coreapi::kLinux) &&
        (newest.empty() || compare_versions(core.version, newest) > 0)) {
      newest = core.version;
    }
  }
  std::optional<std::string> warning;
  for (const CoreRecord& core : cores) {
    if (core.state != CoreState::kReleased || compare_versions(core.version, newest) != 0 ||
        core.manifest.empty()) {
      continue;
    }
    const Manifest& manifest = manifest_of(core);
    if (manifest.cuda && manifest.cuda->bundled) {
      return std::nullopt;
    }
    if (manifest.cuda) {
      warning = fmt::format(
          "No released core of version {0} carries CUDA's libraries, so volunteers who have only NVIDIA's "
          "driver cannot use CUDA. Publish a cuda13 core of that version or a later one. The package "
          "pleat-core-cuda13 has one, and 'packaging/quickstart build core-cuda13' makes one",
          printable(newest));
    }
  }
  return warning;
}

}  // namespace pleat::server
