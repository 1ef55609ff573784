// What each system calls things, and where it keeps them.
#pragma once

#include <string>
#include <vector>

#include "pleat/base/files.h"

namespace pleat::io {

// kIsLinux is for advice that differs, such as to use sudo or to install the server.
#ifdef _WIN32
inline constexpr const char* kProgramSuffix = ".exe";
inline constexpr const char* kDefaultDataDirectory = R"(%LOCALAPPDATA%\Pleat)";
inline constexpr bool kIsLinux = false;
#else
inline constexpr const char* kProgramSuffix = "";
inline constexpr const char* kDefaultDataDirectory = ".";
inline constexpr bool kIsLinux = true;
#endif

/// A path as a person writes it in an option. On Windows, %NAME% stands for a variable.
fs::path expand_path(const std::string& text);

/// Authorities for HTTPS that come with Pleat, beside the system's own. Empty if there are none.
fs::path bundled_authorities();

/// Where a daemon that the system starts keeps its data, the user's own first.
std::vector<fs::path> installed_data_directories();
/// Where each version of FAHClient keeps its config.xml, the newest first.
std::vector<fs::path> fahclient_directories();

}  // namespace pleat::io
