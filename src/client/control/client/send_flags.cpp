// pleatd's --send flags, which FAHClient has too.
#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/control/words.h"

#include "connection.h"

namespace pleat::control {
namespace {

using namespace std::chrono_literals;

/// Removes the --send flags, and returns their commands.
std::vector<std::string> take_commands(std::vector<std::string>& flags) {
  std::vector<std::string> commands;
  for (auto flag = flags.begin(); flag != flags.end();) {
    const std::string name = flag->substr(0, flag->find('='));
    const bool any_text = name == "--send-command";
    if (!any_text && name != "--send-pause" && name != "--send-unpause" && name != "--send-finish") {
      ++flag;
      continue;
    }
    std::string value = flag->substr(std::min(flag->size(), name.size() + 1));
    const bool bare = *flag == name;
    flag = flags.erase(flag);
    if (bare && flag != flags.end() && !flag->starts_with("--") && !to_lower(*flag).ends_with(".xml")) {
      value = *flag;
      flag = flags.erase(flag);
    }
    if (any_text && trim(value).empty()) {
      throw UsageError("--send-command needs a command, such as queue-info");
    }
    commands.push_back(
        any_text ? value : name.substr(name.rfind('-') + 1) + (value.empty() ? "" : " " + quote_word(value)));
  }
  return commands;
}

/// As with FAHClient, the command port serves when the folder is not the daemon's.
DaemonAddress address_in(const config::Config& config) {
  const config::Lookup option(config.values);
  DaemonAddress address{config::to_settings(config).data_directory};
  try {
    connect_to(address, 10s);
  } catch (const NoDaemon&) {
    if (!option.flag("command-enable")) {
      throw;
    }
    const std::string given = option.text("command-address");
    address.host = given.empty() || given == "0.0.0.0" ? "127.0.0.1" : given;
    address.port = option.integer("command-port");
    address.password = option.text("password");
  }
  return address;
}

}  // namespace

std::optional<int> run_send_flags(const std::vector<std::string>& flags) {
  std::vector<std::string> others = flags;
  const std::vector<std::string> commands = take_commands(others);
  if (commands.empty()) {
    return std::nullopt;
  }
  const DaemonAddress address = address_in(config::load_config(others));
  for (const std::string& command : commands) {
    // No time limit, for the sake of wait-for-units.
    const std::string output = Connection(address, 0s).last_request(command);
    check_output(address, output);
    fmt::print("{}{}", output, output.empty() || output.ends_with('\n') ? "" : "\n");
  }
  return 0;
}

}  // namespace pleat::control
