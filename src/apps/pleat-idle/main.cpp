// Runs in a desktop session, and tells the daemon how long its user has been away.
#include <cstdio>
#include <thread>

#include "pleat/base/command_line.h"
#include "pleat/base/version.h"
#include "pleat/host/desktop/desktop_idle.h"
#include "pleat/system/io/local_socket.h"

namespace {

using namespace pleat;
using namespace std::chrono_literals;

constexpr const char* kUsage =
    "Usage: pleat-idle [--data-directory DIR] [--once]\n"
    "Tells pleatd how long this desktop has had no input, where logind cannot know.\n\n"
    "  --data-directory DIR   The daemon's (default /var/lib/pleat)\n"
    "  --once                 Print what the desktop says, and exit\n"
    "  --version, --help\n";
constexpr const char* kNoSource =
    "this desktop does not say when it is idle. Install swayidle under Wayland, or xprintidle under X11";
constexpr Duration kReportInterval = 1s;
constexpr Duration kConnectInterval = 5s;

void say_once(const std::string& text) {
  static std::string last;
  if (std::exchange(last, text) != text) {
    fmt::print(stderr, "pleat-idle: {}\n", text);
  }
}

/// Returns when the daemon has gone.
void report(const OsHandle& daemon) {
  host::DesktopIdle desktop;
  while (true) {
    const std::optional<host::DesktopIdle::Answer> answer = desktop.ask();
    say_once(answer ? "reporting what " + answer->source + " says" : kNoSource);
    const std::string line = answer ? fmt::format("{}\n", answer->idle_for / 1s) : "unknown\n";
    if (!io::send_all(daemon, line, kConnectInterval)) {
      return;
    }
    std::this_thread::sleep_for(kReportInterval);
  }
}

[[noreturn]] void serve(const fs::path& socket) {
  while (true) {
    try {
      report(io::connect_to(socket, kConnectInterval));
    } catch (const SystemError& error) {
      say_once(fmt::format("{}. {}", error.what(),
                           error.code() == EACCES
                               ? "Join the group that owns the folder, and log in again"
                               : "Waiting for a pleatd that has idle or active-usage set"));
    }
    std::this_thread::sleep_for(kConnectInterval);
  }
}

void print_once() {
  host::DesktopIdle desktop;
  std::optional<host::DesktopIdle::Answer> answer = desktop.ask();
  if (!answer) {
    // The first question only starts swayidle.
    std::this_thread::sleep_for(kReportInterval);
    answer = desktop.ask();
  }
  if (!answer) {
    throw Error("{}", kNoSource);
  }
  fmt::print("Idle for {}, says {}\n", format_duration(answer->idle_for), answer->source);
}

int run(CommandLine line) {
  fs::path data = "/var/lib/pleat";
  bool once = false;
  bool wants_help = false;
  bool wants_version = false;
  line.text("--data-directory", data);
  line.flag("--once", once);
  line.flag("--help", wants_help);
  line.flag("--version", wants_version);
  line.parse();
  if (wants_help) {
    fmt::print("{}", kUsage);
  } else if (wants_version) {
    fmt::print("pleat-idle {}\n", version());
  } else if (once) {
    print_once();
  } else {
    serve(data / host::kIdleSocket);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return run_program("pleat-idle", [&] { return run(CommandLine({argv + 1, argv + argc})); });
}
