// Which drivers to ask.
#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "pleat/base/text.h"
#include "pleat/system/gpuapi/icd.h"

#include "gpus/findings.h"

namespace pleat::host {
namespace {

struct KnownIcd {
  std::uint32_t vendor_id;
  /// Part of the library's name.
  std::string_view mark;
  /// Where it is installed, separated by spaces.
  std::string_view places;
};

constexpr std::array<KnownIcd, 3> kKnownIcds{{
    {kNvidia, "nvidia-opencl", "libnvidia-opencl.so.1"},
    {kAmd, "amdocl", "libamdocl64.so libamdocl64.so.2 /opt/rocm/lib/libamdocl64.so"},
    {kIntel, "igdrcl",
     "libigdrcl.so /usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so /usr/lib64/intel-opencl/libigdrcl.so"},
}};

/// The first of `places` that exists.
Driver locate(Api api, std::uint32_t vendor_id, std::string_view places, const io::LibraryPath& path) {
  const std::vector<std::string> names = split(places);
  for (const std::string& name : names) {
    if (const std::optional<fs::path> file = path.find(name)) {
      return {api, name, *file, vendor_id};
    }
  }
  return {api, names.front(), {}, vendor_id};
}

gpuapi::IcdSettings icd_settings(const io::Environment& environment) {
  gpuapi::IcdSettings settings{io::variable(environment, "OCL_ICD_VENDORS"),
                               io::variable(environment, "OCL_ICD_FILENAMES")};
  if (const std::string folder = io::variable(environment, "OPENCL_VENDOR_PATH"); !folder.empty()) {
    settings.default_folder = folder;
  }
  return settings;
}

Driver registered_driver(const gpuapi::Icd& icd, const io::LibraryPath& path) {
  Driver driver{Api::kOpenCl, icd.library, path.find(icd.library).value_or(""), 0, icd.source};
  if (icd.library.find('/') != std::string::npos) {
    // A core runs in another folder.
    driver.library = fs::absolute(icd.library);
  }
  for (const KnownIcd& known : kKnownIcds) {
    if (fs::path(icd.library).filename().string().find(known.mark) != std::string::npos) {
      driver.vendor_id = known.vendor_id;
    }
  }
  return driver;
}

}  // namespace

std::vector<Driver> find_drivers(const io::Environment& environment) {
  const io::LibraryPath path(environment);
  std::vector<Driver> drivers{
      locate(Api::kCuda, kNvidia, "libcuda.so.1", path),
      locate(Api::kHip, kAmd,
             "libamdhip64.so.6 libamdhip64.so.7 libamdhip64.so.5 /opt/rocm/lib/libamdhip64.so", path)};
  const auto add = [&](Driver driver) {
    std::error_code ignored;
    if (std::ranges::none_of(
            drivers, [&](const Driver& other) { return fs::equivalent(other.file, driver.file, ignored); })) {
      drivers.push_back(std::move(driver));
    }
  };
  const gpuapi::IcdSettings settings = icd_settings(environment);
  for (const gpuapi::Icd& icd : gpuapi::registered_icds(settings)) {
    add(registered_driver(icd, path));
  }
  // Whoever sets OCL_ICD_VENDORS has chosen the drivers.
  for (const KnownIcd& known : kKnownIcds) {
    const bool registered = std::ranges::any_of(drivers, [&](const Driver& driver) {
      return driver.api == Api::kOpenCl && driver.vendor_id == known.vendor_id && !driver.file.empty();
    });
    Driver driver = locate(Api::kOpenCl, known.vendor_id, known.places, path);
    if (settings.vendors.empty() && !registered && !driver.file.empty()) {
      add(std::move(driver));
    }
  }
  // Where Mesa or PoCL lists a card too, its maker's driver is the one to use.
  std::vector<Driver> ordered;
  for (const bool from_maker : {true, false}) {
    std::ranges::copy_if(drivers, std::back_inserter(ordered),
                         [&](const Driver& driver) { return (driver.vendor_id != 0) == from_maker; });
  }
  return ordered;
}

std::string vendors_folder(const io::Environment& environment) {
  const gpuapi::IcdSettings settings = icd_settings(environment);
  return settings.vendors.empty() ? settings.default_folder.string()
                                  : settings.vendors + " (OCL_ICD_VENDORS)";
}

bool has_opencl_loader(const io::Environment& environment) {
  return io::LibraryPath(environment).find("libOpenCL.so.1").has_value();
}

void choose_opencl_driver(io::Environment& environment, const std::string& library) {
  // The ocl-icd loader takes a library in the first, and Khronos's in the second.
  environment["OCL_ICD_VENDORS"] = environment["OCL_ICD_FILENAMES"] = library;
}

}  // namespace pleat::host
