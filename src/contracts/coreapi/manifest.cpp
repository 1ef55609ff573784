#include "pleat/contracts/coreapi/manifest.h"

#include "pleat/base/json_integer.h"
#include "pleat/base/text.h"

namespace pleat::coreapi {
namespace {

std::string printable_at(const Json& object, const char* name) {
  return printable(object.at(name).get<std::string>());
}

XmlTypes decode_xml_types(const Json& types) {
  XmlTypes decoded;
  for (const auto& [name, type] : types.get_ref<const Json::object_t&>()) {
    XmlType& entry = decoded[name];
    type.at("versions").get_to(entry.versions);
    if (type.contains("names")) {
      const std::vector<std::string> names = type.at("names");
      entry.names.emplace(names.begin(), names.end());
    }
  }
  return decoded;
}

}  // namespace

std::string os_name(std::string_view os) {
  return os == kLinux ? "Linux" : os == kWindows ? "Windows" : fmt::format("'{}'", printable(os, 20));
}

Manifest decode_manifest(std::string_view text, std::string_view what) {
  return decode_json(text, what, [&](const Json& json) {
    if (json.at("format") != 1) {
      throw Error("{} has a format that this version of Pleat cannot read; upgrade Pleat", what);
    }
    Manifest manifest{integer_at<int>(json, "type", what),
                      printable_at(json, "version"),
                      printable_at(json, "variant"),
                      printable_at(json, "openmm"),
                      "",
                      json.at("platforms")};
    manifest.os = printable(json.value("os", manifest.os));
    if (manifest.os == kLinux) {
      manifest.min_glibc = printable_at(json, "min_glibc");
    }
    if (json.contains("xml")) {
      manifest.xml = decode_xml_types(json.at("xml"));
    }
    for (std::string& platform : manifest.platforms) {
      platform = printable(platform);
    }
    if (json.contains("cuda")) {
      const Json& cuda = json.at("cuda");
      manifest.cuda = CudaSupport{printable_at(cuda, "min_compute"), printable_at(cuda, "max_compute"),
                                  printable_at(cuda, "min_driver"), printable_at(cuda, "min_driver_release"),
                                  cuda.at("bundled")};
    }
    if (json.contains("hip")) {
      manifest.hip_major = integer_at<int>(json.at("hip"), "major", what);
    }
    manifest.features = json.value("features", manifest.features);
    return manifest;
  });
}

std::optional<Misfit> cuda_misfit(const CudaSupport& support, std::string_view compute,
                                  std::string_view driver) {
  const bool too_old = compare_versions(compute, support.min_compute) < 0;
  if (too_old || compare_versions(compute, support.max_compute) > 0) {
    return Misfit{
        fmt::format("the card is too {} for this core's CUDA: it has compute capability {}, and the "
                    "core supports {} to {}",
                    too_old ? "old" : "new", compute, support.min_compute, support.max_compute),
        fmt::format("Ask the lab for a core built with {} CUDA", too_old ? "an older" : "a newer")};
  }
  if (compare_versions(driver, support.min_driver) < 0) {
    return Misfit{fmt::format("the NVIDIA driver is too old for this core's CUDA: it offers CUDA {}, and the "
                              "core needs {}",
                              driver, support.min_driver),
                  fmt::format("Upgrade to NVIDIA driver {} or newer", support.min_driver_release)};
  }
  return std::nullopt;
}

std::optional<Misfit> hip_misfit(const Manifest& core, std::string_view driver) {
  if (!core.hip_major || parse_number<int>(driver.substr(0, driver.find('.'))) == core.hip_major) {
    return std::nullopt;
  }
  return Misfit{fmt::format("this core's HIP needs ROCm {}, and the machine has {}", *core.hip_major, driver),
                fmt::format("Install ROCm {}, or an OpenCL driver for the card", *core.hip_major)};
}

}  // namespace pleat::coreapi
