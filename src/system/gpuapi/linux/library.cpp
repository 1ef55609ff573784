#include "library.h"

#include <dlfcn.h>

#include "pleat/base/environment.h"
#include "pleat/base/text.h"
#include "pleat/system/gpuapi/icd.h"

namespace pleat::gpuapi {
namespace {

/// The first that exists is taken.
std::vector<const char*> names_of(Runtime runtime) {
  if (runtime == Runtime::kHip) {
    // ROCm's own folder is not always known to the dynamic loader.
    return {"libamdhip64.so.6", "libamdhip64.so.7", "libamdhip64.so.5", "libamdhip64.so",
            "/opt/rocm/lib/libamdhip64.so"};
  }
  return {runtime == Runtime::kCuda   ? "libcuda.so.1"
          : runtime == Runtime::kNvml ? "libnvidia-ml.so.1"
                                      : "libOpenCL.so.1"};
}

}  // namespace

Library::Library(Runtime runtime) {
  const std::vector<const char*> names = names_of(runtime);
  for (const char* name : names) {
    handle_ = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) {
      name_ = name;
      return;
    }
    const std::string error = dlerror();
    // The message starts with the file at fault, which may be a dependency.
    if (!error.starts_with(fmt::format("{}: cannot open shared object file: No such file", name))) {
      failure_ = {.error = fmt::format("{} cannot load: {}", name, error), .load_failed = true};
      return;
    }
  }
  failure_ = {.error = fmt::format("{} is not installed", names.front()), .library_missing = true};
}

void* Library::address_of(const std::string& symbol) const {
  return dlsym(handle_, symbol.c_str());
}

Listing explain_no_devices() {
  IcdSettings settings{variable("OCL_ICD_VENDORS"), variable("OCL_ICD_FILENAMES")};
  if (const std::string folder = variable("OPENCL_VENDOR_PATH"); !folder.empty()) {
    settings.default_folder = folder;
  }
  Listing listing;
  std::vector<std::string> reasons;
  for (const Icd& icd : registered_icds(settings)) {
    if (icd.library.empty()) {
      reasons.push_back(icd.source + " names no library");
    } else if (dlopen(icd.library.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) {
      listing.load_failed = true;
      reasons.push_back(fmt::format("the OpenCL driver {} cannot load: {}", icd.library, dlerror()));
    } else {
      reasons.push_back(fmt::format("the OpenCL driver {} lists no device", icd.library));
    }
  }
  listing.error = reasons.empty() ? "no OpenCL driver is registered" : join(reasons, "; ");
  return listing;
}

}  // namespace pleat::gpuapi
