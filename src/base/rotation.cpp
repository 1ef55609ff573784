#include "pleat/base/rotation.h"

#include <algorithm>

#include "pleat/base/clock.h"
#include "pleat/base/files.h"

namespace pleat {
namespace {

std::string name_at(const fs::path& file, WallTime time) {
  return file.stem().string() + format_time(time, "-%Y%m%d-%H%M%S") + file.extension().string();
}

}  // namespace

std::vector<fs::path> kept_versions(const fs::path& file, const fs::path& folder) {
  const auto shape = [](std::string name) {
    std::ranges::replace_if(
        name, [](char letter) { return letter >= '0' && letter <= '9'; }, '0');
    return name;
  };
  const std::string wanted = shape(name_at(file, wall_now()));
  std::vector<fs::path> found;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(file.stem().string()) && shape(name) == wanted) {
      found.push_back(entry.path());
    }
  }
  std::sort(found.rbegin(), found.rend());
  return found;
}

fs::path next_version(const fs::path& file, const fs::path& folder) {
  make_directories(folder);
  WallTime time = wall_now();
  // Several versions may come in one second, and the clock may have been set back.
  if (const std::vector<fs::path> old = kept_versions(file, folder); !old.empty()) {
    std::string stamp = old.front().filename().string().substr(file.stem().string().size() + 1, 15);
    stamp.replace(8, 1, "T").insert(13, ":").insert(11, ":").insert(6, "-").insert(4, "-");
    time = std::max(time, parse_iso(stamp + "Z").value_or(WallTime{}) + std::chrono::seconds(1));
  }
  return folder / name_at(file, time);
}

void prune_versions(const fs::path& file, const fs::path& folder, int keep) {
  const std::vector<fs::path> old = kept_versions(file, folder);
  for (std::size_t i = keep; i > 0 && i < old.size(); ++i) {
    remove_tree(old[i]);
  }
}

}  // namespace pleat
