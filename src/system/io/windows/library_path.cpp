#include "pleat/system/io/library_path.h"

#include <array>

#include "pleat/system/windows/api.h"

namespace pleat::io {

/// Drivers put their libraries into Windows' own folder, and Pleat takes them from nowhere else.
LibraryPath::LibraryPath(const Environment& /*environment*/) {
  std::array<wchar_t, MAX_PATH> folder{};
  GetSystemDirectoryW(folder.data(), folder.size());
  folders_.emplace_back(folder.data());
}

std::optional<fs::path> LibraryPath::find(const std::string& name) const {
  std::error_code ignored;
  const fs::path file = folders_.front() / name;
  return fs::is_regular_file(file, ignored) ? std::optional(file) : std::nullopt;
}

}  // namespace pleat::io
