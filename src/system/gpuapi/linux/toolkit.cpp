#include "pleat/system/gpuapi/toolkit.h"

#include <dlfcn.h>

#include "pleat/base/files.h"

namespace pleat::gpuapi {

std::vector<fs::path> toolkit_folders(const std::map<std::string, std::string>& environment) {
  std::vector<fs::path> roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "ROCM_PATH"}) {
    if (const auto root = environment.find(variable);
        root != environment.end() && root->second.starts_with('/')) {
      roots.emplace_back(root->second);
    }
  }
  roots.insert(roots.end(), {"/usr/local/cuda", "/opt/cuda", "/opt/rocm"});
  std::error_code error;
  for (fs::directory_iterator entry("/usr/local", error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with("cuda-")) {
      roots.push_back(entry->path());
    }
  }
  std::vector<fs::path> folders;
  for (const fs::path& root : roots) {
    folders.insert(folders.end(), {root / "lib64", root / "lib", root / "targets/x86_64-linux/lib"});
  }
  return folders;
}

std::optional<std::string> failure_to_load(const fs::path& file, Symbols symbols) {
  if (dlopen(file.c_str(), RTLD_LAZY | (symbols == Symbols::kShared ? RTLD_GLOBAL : RTLD_LOCAL)) == nullptr) {
    return dlerror();
  }
  return std::nullopt;
}

std::optional<bool> driver_uses_mps() {
  constexpr int kMpsEnabled = 133;
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  auto* attribute = reinterpret_cast<int (*)(int*, int, int)>(
      driver != nullptr ? dlsym(driver, "cuDeviceGetAttribute") : nullptr);
  int enabled = 0;
  return attribute != nullptr && attribute(&enabled, kMpsEnabled, 0) == 0 ? std::optional(enabled != 0)
                                                                          : std::nullopt;
}

}  // namespace pleat::gpuapi
