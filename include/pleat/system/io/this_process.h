// What a program asks about, and changes in, its own process.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "pleat/base/clock.h"

namespace pleat::io {

using Environment = std::map<std::string, std::string>;

Environment current_environment();
/// Empty if it is not set.
std::string variable(const Environment& environment, const std::string& name);

int process_id();
/// The file that this process runs.
std::filesystem::path own_executable();

/// From now on the process outlives its terminal, and a write that nobody will read only fails.
void ignore_hangups();

}  // namespace pleat::io
