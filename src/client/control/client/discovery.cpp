// Where the daemon is.
#include "pleat/base/environment.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/lookup.h"
#include "pleat/system/io/conventions.h"

#include "connection.h"

namespace pleat::control {
namespace {

using namespace std::chrono_literals;

}  // namespace

DaemonAddress parse_host(std::string_view text) {
  const std::size_t colon = text.ends_with(']') ? std::string_view::npos : text.rfind(':');
  std::string host(text.substr(0, colon));
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  const int port = colon == std::string_view::npos
                       ? config::Lookup(config::Values()).integer("command-port")
                       : parse_number<std::uint16_t>(text.substr(colon + 1)).value_or(0);
  if (host.empty() || port == 0 || host.find('/') != std::string::npos) {
    throw UsageError("'{}' is not a host; write it like rig.local or 192.168.1.5:36330", printable(text, 80));
  }
  return {.host = host, .port = port, .password = variable("PLEAT_PASSWORD")};
}

std::vector<fs::path> usual_data_directories() {
  std::error_code gone;
  std::vector<fs::path> folders{fs::current_path(gone)};
  if (const std::string named = variable("PLEAT_DATA_DIRECTORY"); !named.empty()) {
    folders.emplace_back(named);
    return folders;
  }
  std::ranges::copy(io::installed_data_directories(), std::back_inserter(folders));
  return folders;
}

DaemonAddress find_daemon() {
  const std::string port = variable("PLEAT_COMMAND_PORT");
  // On a shared machine, the daemon at the usual port is not the one that a variable names.
  bool try_port = variable("PLEAT_DATA_DIRECTORY").empty() || !port.empty();
  std::vector<std::string> tried;
  for (const fs::path& folder : usual_data_directories()) {
    try {
      connect_to({folder}, 10s);
      return {folder};
    } catch (const Barred&) {
      try_port = true;
      tried.push_back(folder.string() + " (not permitted; join pleatd's group)");
    } catch (const NoDaemon&) {
      tried.push_back(folder.string());
    }
  }
  if (try_port) {
    const DaemonAddress loopback = parse_host("127.0.0.1" + (port.empty() ? "" : ":" + port));
    try {
      // A FAHClient that has the port must not be paused by mistake.
      if (!rights_at({.host = loopback.host, .port = loopback.port}).empty()) {
        return loopback;
      }
      tried.push_back(name_of(loopback) + " (another client has that port)");
    } catch (const NoDaemon&) {
      tried.push_back(name_of(loopback));
    }
  }
  throw NoDaemon("no pleatd is running in {}. Start it, or name it with --data-directory or --host",
                 join(tried, ", "));
}

}  // namespace pleat::control
