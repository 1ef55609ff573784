// CUDA's and ROCm's libraries, where the dynamic loader does not know them.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace pleat::gpuapi {

/// Where a core with this environment looks, in order.
std::vector<std::filesystem::path> toolkit_folders(const std::map<std::string, std::string>& environment);

/// Whether later libraries may use a library's symbols.
enum class Symbols { kPrivate, kShared };
/// Loads a library for good. Returns the loader's words if it cannot.
std::optional<std::string> failure_to_load(const std::filesystem::path& file,
                                           Symbols symbols = Symbols::kPrivate);

/// Nothing if the CUDA driver is not loaded, or is older than 12.3.
std::optional<bool> driver_uses_mps();

}  // namespace pleat::gpuapi
