#include "pleat/control/command_socket.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include <sys/socket.h>
#include <unistd.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/control/status_format.h"
#include "pleat/io/local_socket.h"

namespace pleat::control {
namespace {

using engine::Delivery;
using engine::Intent;

constexpr std::string_view kGreeting = "\x1b[H\x1b[2JWelcome to the FAHClient command server.\n> ";
constexpr std::string_view kPrompt = "> ";
constexpr std::string_view kErrorStart = "PyON 1 error\n\"";
constexpr std::string_view kErrorEnd = "\"\n---\n";
constexpr std::size_t kMaxLineBytes = 4096;
constexpr std::size_t kMaxConnections = 32;

using Argument = std::optional<std::string>;

struct Command {
  std::string_view name;
  std::size_t least_arguments;
  std::size_t most_arguments;
  std::string (*run)(Backend&, const Argument&);
};

template <Intent Wanted>
std::string run_intent(Backend& backend, const Argument& slot) {
  set_intent(backend, slot, Wanted);
  return "";
}

template <Delivery How>
std::string run_give_up(Backend& backend, const Argument& unit) {
  give_up(backend, *unit, How);
  return "";
}

template <std::string (*Format)(const engine::Status&)>
std::string run_status(Backend& backend, const Argument& /*none*/) {
  return Format(backend.status());
}

std::string run_shutdown(Backend& backend, const Argument& /*none*/) {
  backend.submit(engine::Shutdown{});
  return "";
}

constexpr auto kCommands = std::to_array<Command>({{"status", 0, 0, run_status<status_text>},
                                                   {"status-json", 0, 0, run_status<status_json>},
                                                   {"pause", 0, 1, run_intent<Intent::kPause>},
                                                   {"unpause", 0, 1, run_intent<Intent::kFold>},
                                                   {"finish", 0, 1, run_intent<Intent::kFinish>},
                                                   {"dump", 1, 1, run_give_up<Delivery::kDumped>},
                                                   {"hand-back", 1, 1, run_give_up<Delivery::kHandedBack>},
                                                   {"shutdown", 0, 0, run_shutdown}});

/// With no quote or backslash in it, the message needs no escapes.
std::string pyon_error(std::string message) {
  std::ranges::replace_if(
      message, [](unsigned char letter) { return letter == '"' || letter == '\\' || letter >= 0x7f; }, '?');
  return fmt::format("{}{}{}", kErrorStart, message, kErrorEnd);
}

UniqueFd connect_to_daemon(const fs::path& data_directory) {
  try {
    return io::connect_to(data_directory / kSocketName, std::chrono::seconds(60));
  } catch (const SystemError& error) {
    if (error.code() == EACCES) {
      throw Error("{}. Run this as pleatd's user, or join its group", error.what());
    }
    throw Error("no pleatd is running in {} ({}). Start it, or name its folder with --data-directory",
                data_directory.string(), error.what());
  }
}

}  // namespace

std::string execute(Backend& backend, std::string_view line) {
  const std::vector<std::string> words = split(line);
  const std::string name = words.empty() ? "" : words.front();
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command == kCommands.end()) {
    return fmt::format("ERROR: unknown command or variable '{}'\n", printable(name, 80));
  }
  const std::size_t count = words.size() - 1;
  if (count < command->least_arguments || count > command->most_arguments) {
    return fmt::format("ERROR: Invalid number of arguments {} for function '{}'\n", count, name);
  }
  try {
    return command->run(backend, count > 0 ? Argument(words[1]) : std::nullopt);
  } catch (const Error& error) {
    return pyon_error(error.what());
  }
}

CommandServer::CommandServer(io::EventLoop& loop, Backend& backend, const fs::path& data_directory)
    : loop_(loop),
      backend_(backend),
      path_(data_directory / kSocketName),
      acceptor_(loop, io::listen_at(path_), [this](UniqueFd fd) { accept(std::move(fd)); }) {}

CommandServer::~CommandServer() {
  unlink(path_.c_str());
}

void CommandServer::accept(UniqueFd fd) {
  // Connections that are left open must not lock everyone else out.
  if (connections_.size() >= kMaxConnections) {
    connections_.pop_front();
  }
  const auto connection = connections_.emplace(connections_.end());
  connection->lines.emplace(kMaxLineBytes, [=, this](std::string_view line) { answer(*connection, line); });
  connection->stream.emplace(
      loop_, std::move(fd), [=](std::string_view bytes) { connection->lines->write(bytes); },
      [=, this] { connections_.erase(connection); });
  connection->stream->send(kGreeting);
}

void CommandServer::answer(Connection& connection, std::string_view line) {
  line = trim(line);
  if (connection.quitting || line.empty()) {
    return;
  }
  connection.quitting = line == "exit" || line == "quit";
  if (connection.quitting) {
    connection.stream->send("\n");
    connection.stream->finish();
  } else {
    connection.stream->send(fmt::format("\n{}{}", execute(backend_, line), kPrompt));
  }
}

std::string send_command(const fs::path& data_directory, std::string_view line) {
  const UniqueFd fd = connect_to_daemon(data_directory);
  const std::string request = printable(line) + "\n";
  if (send(fd.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) {
    throw_errno("cannot send the command to pleatd");
  }
  std::string reply;
  std::array<char, 16 << 10> buffer{};
  // No line of any output starts like the prompt.
  while (reply.size() <= kGreeting.size() || !reply.ends_with("\n> ")) {
    const ssize_t count = read(fd.get(), buffer.data(), buffer.size());
    if (count <= 0) {
      throw Error("pleatd did not answer. See whether it is still running, and read its log");
    }
    reply.append(buffer.data(), count);
  }
  std::string output =
      reply.substr(kGreeting.size() + 1, reply.size() - kGreeting.size() - 1 - kPrompt.size());
  if (output.starts_with(kErrorStart)) {
    throw Error("{}",
                output.substr(kErrorStart.size(), output.size() - kErrorStart.size() - kErrorEnd.size()));
  }
  if (output.starts_with("ERROR: ")) {
    throw Error("pleatd answered: {}", trim(output));
  }
  return output;
}

}  // namespace pleat::control
