#include "library.h"

#include "pleat/system/gpuapi/toolkit.h"
#include "pleat/system/windows/api.h"

namespace pleat::gpuapi {
namespace {

const char* name_of(Runtime runtime) {
  switch (runtime) {
    case Runtime::kCuda:
      return "nvcuda.dll";
    case Runtime::kHip:
      return "amdhip64_6.dll";
    case Runtime::kNvml:
      return "nvml.dll";
    default:
      return "OpenCL.dll";
  }
}

}  // namespace

/// Drivers put their libraries into Windows' own folder, and Pleat takes them from nowhere else.
Library::Library(Runtime runtime)
    : handle_(LoadLibraryExA(name_of(runtime), nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32)) {
  const DWORD code = GetLastError();
  name_ = name_of(runtime);
  if (handle_ == nullptr && code == ERROR_MOD_NOT_FOUND) {
    failure_ = {.error = name_ + " is not installed", .library_missing = true};
  } else if (handle_ == nullptr) {
    failure_ = {.error = fmt::format("{} cannot load: {}", name_, windows::to_error(code).message()),
                .load_failed = true};
  }
}

void* Library::address_of(const std::string& symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol.c_str()));
}

Listing explain_no_devices() {
  return {.error = "no OpenCL driver lists a device"};
}

/// No core for Windows takes libraries from a Toolkit.
std::vector<fs::path> toolkit_folders(const std::map<std::string, std::string>& /*environment*/) {
  return {};
}

std::optional<std::string> failure_to_load(const fs::path& file, Symbols /*symbols*/) {
  // With a whole path, what the library needs is sought beside it too.
  if (LoadLibraryExW(fs::path(file).make_preferred().c_str(), nullptr,
                     file.is_absolute() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0) == nullptr) {
    const DWORD code = GetLastError();
    return fmt::format("{}: {}", file.string(), windows::to_error(code).message());
  }
  return std::nullopt;
}

/// Windows has no MPS.
std::optional<bool> driver_uses_mps() {
  return false;
}

}  // namespace pleat::gpuapi
