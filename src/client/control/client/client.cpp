#include "pleat/client/control/client.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include <sys/socket.h>
#include <unistd.h>

#include "pleat/base/arguments.h"
#include "pleat/base/text.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/control/access.h"
#include "pleat/client/control/pyon.h"
#include "pleat/client/control/words.h"
#include "pleat/system/io/local_socket.h"
#include "pleat/system/io/tcp.h"

namespace pleat::control {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxReplyBytes = 256 << 20;
constexpr const char* kServiceDirectory = "/var/lib/pleat";

/// The folder is there, but this user may not use its socket.
class Barred : public NoDaemon {
 public:
  using NoDaemon::NoDaemon;
};

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets variables.
  return value != nullptr ? value : "";
}

std::string name_of(const DaemonAddress& address) {
  return address.host.empty() ? address.data_directory.string()
                              : fmt::format("{}:{}", address.host, address.port);
}

UniqueFd connect_to(const DaemonAddress& address, Duration patience) {
  try {
    return address.host.empty() ? io::connect_to(address.data_directory / kSocketName, patience)
                                : io::connect_tcp(address.host, address.port, patience);
  } catch (const SystemError& error) {
    if (!address.host.empty()) {
      throw NoDaemon("{}. See that pleatd runs there, and that its allow names this machine", error.what());
    }
    if (error.code() == EACCES) {
      throw Barred("{}. Run this as pleatd's user, join its group, or use --host 127.0.0.1", error.what());
    }
    throw NoDaemon("no pleatd is running in {} ({}). Start it, or name its folder with --data-directory",
                   name_of(address), error.what());
  }
}

/// Empty if it is not Pleat.
std::string rights_at(const DaemonAddress& address) {
  const std::optional<PyonText> reply = read_pyon_text(Connection(address).last_request("rights"));
  return reply && reply->name == "rights" ? reply->text : "";
}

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

Connection::Connection(const DaemonAddress& address, Duration patience)
    : socket_(connect_to(address, patience)) {
  const std::string greeting = read_reply();
  if (greeting.empty()) {
    throw Error("pleatd at {} turned this program away. {}", name_of(address),
                address.host.empty() ? "Read its log" : "Add this machine's address to its allow option");
  }
  if (greeting.find("command server") == std::string::npos) {
    throw Error("what answers at {} is not a command server. Check the port", name_of(address));
  }
  if (!address.host.empty() && !address.password.empty()) {
    send("auth " + quote_word(address.password));
    if (trim(read_reply()).substr(0, 2) != "OK") {
      throw Error("pleatd at {} refused the password. Give the one in its config.xml", name_of(address));
    }
  }
}

void Connection::send(std::string_view line) {
  const std::string request = std::string(line) + "\n";
  if (::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) {
    throw_errno("cannot send the command to pleatd");
  }
}

void Connection::end_requests() {
  shutdown(socket_.get(), SHUT_WR);
}

std::string Connection::read_some() {
  std::array<char, 16 << 10> buffer{};
  const ssize_t count = TEMP_FAILURE_RETRY(read(socket_.get(), buffer.data(), buffer.size()));
  if (count < 0 && errno == EAGAIN) {
    throw Error("pleatd did not answer. See whether it is still running, and read its log");
  }
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

/// Only for the greeting and auth, whose replies are short and hold nothing like the prompt.
std::string Connection::read_reply() {
  std::string reply;
  for (std::string more = " "; !more.empty() && !reply.ends_with(kPrompt) && reply.size() < 4096;
       reply += more) {
    more = read_some();
  }
  return reply;
}

std::string Connection::last_request(std::string_view line) {
  send(std::string(line) + "\nexit");
  std::string reply;
  for (std::string more = " "; !more.empty() && reply.size() < kMaxReplyBytes; reply += more) {
    more = read_some();
  }
  // After shutdown, the daemon may be gone before it gets to the exit.
  const std::size_t framing = reply.ends_with("> \n") ? 3 : reply.ends_with(kPrompt) ? 2 : 0;
  if (!reply.starts_with('\n') || (framing == 0 && reply.size() > 1)) {
    throw Error("pleatd did not finish its answer. See whether it is still running, and read its log");
  }
  return reply.substr(1, reply.size() - 1 - framing);
}

void check_output(const DaemonAddress& address, std::string_view output) {
  if (output.starts_with("PyON 1 error\n")) {
    throw Error("{}", printable(read_pyon_text(output).value_or(PyonText{}).text));
  }
  if (!output.starts_with("ERROR: ")) {
    return;
  }
  if (output.starts_with("ERROR: unknown command") && !address.host.empty()) {
    const std::string rights = rights_at(address);
    if (rights == "stranger") {
      throw Error("pleatd at {} needs its password. Put it in the variable PLEAT_PASSWORD", name_of(address));
    }
    if (rights.empty()) {
      throw Error("the client at {} is not Pleat, and refused the command", name_of(address));
    }
  }
  throw Error("pleatd answered: {}", printable(trim(output)));
}

std::string ask(const DaemonAddress& address, std::string_view line) {
  std::string output = Connection(address).last_request(line);
  check_output(address, output);
  return output;
}

std::vector<fs::path> usual_data_directories() {
  std::error_code gone;
  std::vector<fs::path> folders{fs::current_path(gone)};
  if (const std::string named = variable("PLEAT_DATA_DIRECTORY"); !named.empty()) {
    folders.emplace_back(named);
    return folders;
  }
  if (const std::string data = variable("XDG_DATA_HOME"); !data.empty()) {
    folders.push_back(fs::path(data) / "pleat");
  }
  if (const std::string home = variable("HOME"); !home.empty()) {
    folders.push_back(fs::path(home) / ".local/share/pleat");
  }
  folders.emplace_back(kServiceDirectory);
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
