// Which OpenCL drivers (ICDs) are registered with the loader. Reads files only, so any process may ask.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace pleat::gpuapi {

inline constexpr const char* kDefaultVendorsFolder = "/etc/OpenCL/vendors";

struct IcdSettings {
  /// OCL_ICD_VENDORS: a folder, an .icd file or a library. Replaces `default_folder`.
  std::string vendors;
  /// OCL_ICD_FILENAMES: more libraries, separated by colons.
  std::string filenames;
  std::filesystem::path default_folder = kDefaultVendorsFolder;
};

struct Icd {
  /// A path, or a name for the dynamic loader to find. Empty if the .icd file is blank or unreadable.
  std::string library;
  /// The .icd file or the variable that names it.
  std::string source;
};

/// Each library once, in a fixed order.
std::vector<Icd> registered_icds(const IcdSettings& settings);

}  // namespace pleat::gpuapi
