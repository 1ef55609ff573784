#include "connection.h"

#include <cerrno>

#include "pleat/base/text.h"
#include "pleat/client/control/access.h"
#include "pleat/client/control/pyon.h"
#include "pleat/client/control/words.h"
#include "pleat/system/io/local_socket.h"
#include "pleat/system/io/tcp.h"

namespace pleat::control {
namespace {

using namespace std::chrono_literals;

}  // namespace

std::string name_of(const DaemonAddress& address) {
  return address.host.empty() ? address.data_directory.string()
                              : fmt::format("{}:{}", address.host, address.port);
}

OsHandle connect_to(const DaemonAddress& address, Duration patience) {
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

std::string rights_at(const DaemonAddress& address) {
  const std::optional<PyonText> reply = read_pyon_text(Connection(address).last_request("rights"));
  return reply && reply->name == "rights" ? reply->text : "";
}

Connection::Connection(const DaemonAddress& address, Duration patience)
    : socket_(connect_to(address, patience)), patience_(patience) {
  const std::string greeting = read_reply();
  if (greeting.empty()) {
    throw Refusal("pleatd at {} turned this program away. {}", name_of(address),
                  address.host.empty() ? "Read its log" : "Add this machine's address to its allow option");
  }
  if (greeting.find("command server") == std::string::npos) {
    throw Error("what answers at {} is not a command server. Check the port", name_of(address));
  }
  if (!address.host.empty() && !address.password.empty()) {
    send("auth " + quote_word(address.password));
    if (trim(read_reply()).substr(0, 2) != "OK") {
      throw Refusal("pleatd at {} refused the password. Give the one in its config.xml", name_of(address));
    }
  }
}

void Connection::send(std::string_view line) {
  if (!io::send_all(socket_, std::string(line) + "\n", patience_)) {
    throw_errno("cannot send the command to pleatd");
  }
}

void Connection::end_requests() {
  io::end_sending(socket_);
}

std::string Connection::read_some() {
  if (std::optional<std::string> bytes = io::receive_some(socket_, patience_)) {
    return *std::move(bytes);
  }
  throw Error("pleatd did not answer. See whether it is still running, and read its log");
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

std::string Connection::last_request(std::string_view line, std::size_t most_bytes) {
  send(std::string(line) + "\nexit");
  std::string reply;
  for (std::string more = " "; !more.empty() && reply.size() < most_bytes; reply += more) {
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
    throw Refusal("{}", printable(read_pyon_text(output).value_or(PyonText{}).text));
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

}  // namespace pleat::control
