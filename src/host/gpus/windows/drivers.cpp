// Which drivers to ask. The OpenCL loader cannot be shown one driver at a time, so it stands for them all.
#include "gpus/findings.h"

namespace pleat::host {
namespace {

constexpr const char* kOpenClLoader = "OpenCL.dll";

}  // namespace

std::vector<Driver> find_drivers(const io::Environment& environment) {
  const io::LibraryPath path(environment);
  const auto driver = [&](Api api, const char* library, std::uint32_t vendor_id) {
    return Driver{api, library, path.find(library).value_or(""), vendor_id};
  };
  return {driver(Api::kCuda, "nvcuda.dll", kNvidia), driver(Api::kHip, "amdhip64_6.dll", kAmd),
          driver(Api::kOpenCl, kOpenClLoader, 0)};
}

std::string vendors_folder(const io::Environment& /*environment*/) {
  return "the registry";
}

bool has_opencl_loader(const io::Environment& environment) {
  return io::LibraryPath(environment).find(kOpenClLoader).has_value();
}

void choose_opencl_driver(io::Environment& /*environment*/, const std::string& /*library*/) {}

}  // namespace pleat::host
