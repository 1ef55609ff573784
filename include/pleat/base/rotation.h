// Old versions of a file, named as FAHClient names them: logs/log-YYYYMMDD-HHMMSS.txt.
#pragma once

#include <filesystem>
#include <vector>

namespace pleat {

/// Those in `folder`, the newest first.
std::vector<std::filesystem::path> kept_versions(const std::filesystem::path& file,
                                                 const std::filesystem::path& folder);
/// A free name in `folder`, which it makes, that sorts after every earlier version's.
std::filesystem::path next_version(const std::filesystem::path& file, const std::filesystem::path& folder);
/// Keeps the newest `keep` versions, or all for 0.
void prune_versions(const std::filesystem::path& file, const std::filesystem::path& folder, int keep);

}  // namespace pleat
