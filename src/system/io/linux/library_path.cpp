#include "pleat/system/io/library_path.h"

#include <algorithm>
#include <array>

#include <elf.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::io {
namespace {

/// The cache is what ldconfig made of ld.so.conf. In each of its formats, the paths are plain C strings.
std::vector<std::string> cached_folders() {
  std::vector<std::string> folders;
  try {
    for (const std::string& text : split(read_file("/etc/ld.so.cache"), std::string_view("\0", 1))) {
      if (text.starts_with('/') && text.find(".so") != std::string::npos) {
        folders.push_back(text.substr(0, text.rfind('/')));
      }
    }
  } catch (const Error&) {
    return {};
  }
  return folders;
}

/// The loader passes over the 32-bit twin of a driver.
bool is_32_bit(const fs::path& file) {
  std::array<char, EI_NIDENT> header{};
  try {
    InputFile(file).read(header);
  } catch (const Error&) {
    return false;
  }
  return header[EI_CLASS] == ELFCLASS32;
}

}  // namespace

LibraryPath::LibraryPath(const Environment& environment) {
  std::vector<std::string> seen;
  for (const std::vector<std::string>& group : {split(variable(environment, "LD_LIBRARY_PATH"), ":;"),
                                                cached_folders(),
                                                {"/lib64", "/usr/lib64", "/lib", "/usr/lib"}}) {
    for (const std::string& folder : group) {
      if (folder.starts_with('/') && std::ranges::find(seen, folder) == seen.end()) {
        seen.push_back(folder);
      }
    }
  }
  folders_.assign(seen.begin(), seen.end());
}

std::optional<fs::path> LibraryPath::find(const std::string& name) const {
  std::error_code ignored;
  if (name.find('/') != std::string::npos) {
    return fs::is_regular_file(name, ignored) ? std::optional<fs::path>(name) : std::nullopt;
  }
  for (const fs::path& folder : folders_) {
    if (fs::is_regular_file(folder / name, ignored) && !is_32_bit(folder / name)) {
      return folder / name;
    }
  }
  return std::nullopt;
}

}  // namespace pleat::io
