#include "pleat/system/io/conventions.h"

#include "pleat/system/io/this_process.h"
#include "pleat/system/windows/api.h"

namespace pleat::io {

fs::path expand_path(const std::string& text) {
  const std::wstring given = windows::widen(text);
  std::wstring expanded(ExpandEnvironmentStringsW(given.c_str(), nullptr, 0), L'\0');
  ExpandEnvironmentStringsW(given.c_str(), expanded.data(), expanded.size());
  return expanded.c_str();
}

/// Windows' store lacks most authorities until one of its own programs has needed them.
fs::path bundled_authorities() {
  const fs::path file = own_executable().replace_filename("authorities.pem");
  return fs::exists(file) ? file : fs::path();
}

std::vector<fs::path> installed_data_directories() {
  return {expand_path(kDefaultDataDirectory)};
}

std::vector<fs::path> fahclient_directories() {
  return {expand_path(R"(%PROGRAMDATA%\FAHClient)"), expand_path(R"(%APPDATA%\FAHClient)")};
}

}  // namespace pleat::io
