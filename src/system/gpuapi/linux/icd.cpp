#include "pleat/system/gpuapi/icd.h"

#include <algorithm>
#include <set>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/text.h"

namespace pleat::gpuapi {
namespace {

Icd read_icd(const fs::path& file) {
  try {
    const std::vector<std::string> lines = split(read_file(file, 4096), "\r\n");
    return {lines.empty() ? "" : std::string(trim(lines.front())), file};
  } catch (const Error&) {
    return {"", file};
  }
}

std::set<fs::path> icd_files(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() == ".icd") {
      files.insert(entry->path());
    }
  }
  return files;
}

}  // namespace

std::vector<Icd> registered_icds(const IcdSettings& settings) {
  std::vector<Icd> icds;
  const auto add = [&](Icd icd) {
    if (icd.library.empty() || std::ranges::find(icds, icd.library, &Icd::library) == icds.end()) {
      icds.push_back(std::move(icd));
    }
  };
  for (const std::string& library : split(settings.filenames, ":")) {
    add({library, "OCL_ICD_FILENAMES"});
  }
  const fs::path vendors = settings.vendors;
  std::error_code ignored;
  if (vendors.empty() || fs::is_directory(vendors, ignored)) {
    for (const fs::path& file : icd_files(vendors.empty() ? settings.default_folder : vendors)) {
      add(read_icd(file));
    }
  } else if (vendors.extension() == ".icd") {
    const fs::path in_default = settings.default_folder / vendors;
    add(read_icd(!vendors.has_parent_path() && fs::exists(in_default, ignored) ? in_default : vendors));
  } else {
    add({vendors, "OCL_ICD_VENDORS"});
  }
  return icds;
}

}  // namespace pleat::gpuapi
