#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/system/sandbox/sandbox.h"

namespace pleat::sandbox {
namespace {

constexpr std::string_view kNames =
    "PATH LD_LIBRARY_PATH LD_PRELOAD TZ OPENCL_VENDOR_PATH ASAN_OPTIONS LSAN_OPTIONS TSAN_OPTIONS "
    "UBSAN_OPTIONS NUMBER_OF_PROCESSORS PROGRAMDATA PROGRAMFILES SYSTEMDRIVE SYSTEMROOT WINDIR";
constexpr std::string_view kPrefixes =
    "AMD_ CUDA_ GPU_ HIP_ HSA_ NVIDIA_ OCL_ICD_ OPENMM_ POCL_ ROCM_ ROCR_ RUSTICL_ ZE_";
/// A prefix is not enough: NVIDIA_API_KEY has one.
constexpr std::string_view kSecretWords = "auth credential key passw proxy secret token";

bool is_allowed(const std::string& name) {
  const std::string lower = to_lower(name);
  const auto begins = [&](const std::string& prefix) { return name.starts_with(prefix); };
  const auto contains = [&](const std::string& word) { return lower.find(word) != std::string::npos; };
  return std::ranges::count(split(kNames), name) > 0 ||
         (std::ranges::any_of(split(kPrefixes), begins) &&
          std::ranges::none_of(split(kSecretWords), contains) && name != "OCL_ICD_FILENAMES");
}

}  // namespace

io::Environment clean_environment(const io::Environment& environment) {
  io::Environment clean = environment;
  std::erase_if(clean, [](const auto& entry) { return !is_allowed(entry.first); });
  return clean;
}

io::Environment core_environment(const Folders& folders, const std::string& opencl_library) {
  io::Environment environment = clean_environment(io::current_environment());
  add_folders(environment, folders, opencl_library);
  environment["OPENMM_CACHE_DIR"] = folders.cache.string();
  environment["CUDA_CACHE_PATH"] = (folders.cache / "cuda").string();
  environment["POCL_CACHE_DIR"] = (folders.cache / "pocl").string();
  return environment;
}

}  // namespace pleat::sandbox
