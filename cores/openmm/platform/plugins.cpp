#include "plugins.h"

#include <optional>

#include "pleat/system/gpuapi/toolkit.h"
#include "pleat/system/io/this_process.h"

namespace pleat::core {
namespace {

fs::path plugin_file(const fs::path& home, const std::string& name) {
  return home / "lib" / "plugins" / fmt::format(PLEAT_PLUGIN_FILE, name);
}

/// The library that the loader's error says is absent, or "".
std::string absent_library(std::string_view error) {
  return std::string(error.find("cannot open shared object file") == std::string_view::npos
                         ? ""
                         : error.substr(0, error.find(':')));
}

bool is_cuda_toolkit_library(std::string_view name) {
  return name.starts_with("libnvrtc") || name.starts_with("libcufft");
}

bool is_rocm_library(std::string_view name) {
  return name.starts_with("libhiprtc") || name.starts_with("libamdhip64");
}

/// NVRTC opens them by bare name when it first compiles, and only some builds of it look beside themselves.
void load_nvrtc_builtins(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().filename().string().starts_with("libnvrtc-builtins.so.")) {
      gpuapi::failure_to_load(entry.path());
    }
  }
}

/// Opens one library from a toolkit that is not on the loader's path. Adding the toolkit's folder to that
/// path would also put its OpenCL loader, and in a conda prefix its libstdc++, ahead of the host's.
bool load_from_toolkit(const std::string& library) {
  if (!is_cuda_toolkit_library(library) && !is_rocm_library(library)) {
    return false;
  }
  for (const fs::path& folder : gpuapi::toolkit_folders(io::current_environment())) {
    if (!gpuapi::failure_to_load(folder / library)) {
      if (library.starts_with("libnvrtc")) {
        load_nvrtc_builtins(folder);
      }
      return true;
    }
  }
  return false;
}

std::string remedy_for(const std::string& absent) {
  if (is_cuda_toolkit_library(absent)) {
    return fmt::format(
        "Install the CUDA Toolkit that has {} and set CUDA_HOME to its folder, or ask the lab "
        "for a core that carries CUDA",
        absent);
  }
  if (is_rocm_library(absent)) {
    return fmt::format("Install the ROCm release that has {}", absent);
  }
  if (absent.starts_with("libcuda.")) {
    return "Install the NVIDIA driver";
  }
  if (absent.starts_with("libOpenCL.")) {
    return "Install the OpenCL loader (ocl-icd-libopencl1)";
  }
  return "Install or upgrade the library that the error names";
}

void load_plugin(const fs::path& file) {
  std::string last_absent;
  while (const std::optional<std::string> error = gpuapi::failure_to_load(file, gpuapi::Symbols::kShared)) {
    const std::string absent = absent_library(*error);
    if (absent == last_absent || !load_from_toolkit(absent)) {
      throw Unavailable(fmt::format("cannot load {}: {}", file.filename().string(), *error),
                        remedy_for(absent));
    }
    last_absent = absent;
  }
  OpenMM::Platform::loadPluginLibrary(file.string());
}

/// A plugin adds its kernels only to the platforms that are loaded already.
void load_extensions(const fs::path& home, const std::string& platform) {
  for (const char* extension : {"Amoeba", "Drude"}) {
    if (const fs::path file = plugin_file(home, extension + platform); fs::exists(file)) {
      load_plugin(file);
    }
  }
}

}  // namespace

void load_host_plugins(const fs::path& home) {
  load_plugin(plugin_file(home, "CPU"));
  load_plugin(plugin_file(home, "PME"));
  load_extensions(home, "Reference");
}

OpenMM::Platform& load_platform(const fs::path& home, const std::string& name) {
  if (find_platform(name) == nullptr) {
    if (name.ends_with("CUDA")) {
      load_nvrtc_builtins(home / "lib");
    }
    load_plugin(plugin_file(home, name));
    if (find_platform(name) == nullptr) {
      throw Unavailable(fmt::format("OpenMM finds nothing to run {} on", name), "Run 'pleatctl doctor'");
    }
    load_extensions(home, name);
  }
  return *find_platform(name);
}

OpenMM::Platform* find_platform(const std::string& name) {
  for (int i = 0; i < OpenMM::Platform::getNumPlatforms(); ++i) {
    if (OpenMM::Platform& platform = OpenMM::Platform::getPlatform(i); platform.getName() == name) {
      return &platform;
    }
  }
  return nullptr;
}

}  // namespace pleat::core
