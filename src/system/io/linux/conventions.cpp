#include "pleat/system/io/conventions.h"

#include "pleat/base/environment.h"

namespace pleat::io {

fs::path expand_path(const std::string& text) {
  return text;
}

fs::path bundled_authorities() {
  return {};
}

std::vector<fs::path> installed_data_directories() {
  std::vector<fs::path> folders;
  if (const std::string data = pleat::variable("XDG_DATA_HOME"); !data.empty()) {
    folders.push_back(fs::path(data) / "pleat");
  }
  if (const std::string home = pleat::variable("HOME"); !home.empty()) {
    folders.push_back(fs::path(home) / ".local/share/pleat");
  }
  folders.emplace_back("/var/lib/pleat");
  return folders;
}

std::vector<fs::path> fahclient_directories() {
  return {"/etc/fah-client", "/etc/fahclient"};
}

}  // namespace pleat::io
