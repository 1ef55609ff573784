// Runs from logon on Windows: keeps pleatd going, and shows its state in the notification area.
#include "pleat/base/text.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/config/web.h"
#include "pleat/client/control/machines.h"
#include "pleat/client/engine/names.h"
#include "pleat/host/desktop/tray_icon.h"
#include "pleat/system/io/file_lock.h"

#include "daemon_keeper.h"

namespace pleat::tray {
namespace {

using namespace std::chrono_literals;
using control::MachineState;
using Icon = host::TrayLook::Icon;

constexpr Duration kInterval = 2s;
constexpr std::size_t kLongestLabel = 120;

std::string describe(const control::MachineReport& report) {
  switch (report.state) {
    case MachineState::kFolding:
      return report.ns_per_day > 0 ? fmt::format("Folding at {:.1f} ns/day", report.ns_per_day) : "Folding";
    case MachineState::kFinishing:
      return "Finishing, then pausing";
    case MachineState::kPaused:
      return "Paused";
    default:
      return report.has_answered() ? "Not folding" : "Starting";
  }
}

void open_dashboard(const control::DaemonAddress& daemon) {
  const auto addresses = config::parse_http_addresses(trim(control::ask(daemon, "option http-addresses")));
  if (trim(control::ask(daemon, "option web-enable")) != "true" || addresses.empty()) {
    throw Error("The dashboard is off. Set web-enable to true, and http-addresses, in config.xml.");
  }
  config::ListenAddress address = addresses.front();
  if (address.address == "0.0.0.0" || address.address == "::") {
    address.address = "127.0.0.1";
  }
  host::open_on_desktop(fmt::format("http://{}/", to_string(address)));
}

class Tray {
 public:
  Tray(const std::vector<std::string>& flags, const control::DaemonAddress& daemon)
      : daemon_(daemon), keeper_(flags, daemon), icon_([this] { keeper_.stop(); }) {}

  void run() {
    while (!keeper_.is_done()) {
      if (mono_now() >= look_at_) {
        refresh();
      }
      icon_.serve(std::max(Duration(), look_at_ - mono_now()));
    }
  }

 private:
  void refresh() {
    const control::MachineReport report = control::ask_machine(control::kThisMachine, daemon_, std::nullopt);
    keeper_.tend(report.has_answered());
    const std::string& failure = keeper_.failure();
    const std::string state = failure.empty() ? describe(report) : "Not running";
    const std::string reason = report.has_answered() && report.trouble ? to_string(*report.trouble) : failure;
    const bool in_trouble = !failure.empty() || report.state == MachineState::kFailed;
    const auto order = [&](const char* command) {
      return report.has_answered() ? guarded([this, command] { control::ask(daemon_, command); }) : nullptr;
    };
    host::TrayLook look{
        in_trouble                 ? Icon::kTrouble
        : report.slots_folding > 0 ? Icon::kFolding
                                   : Icon::kResting,
        fmt::format("Pleat: {}{}{}", state, reason.empty() ? "" : "\n", reason),
        {{"Open the dashboard",
          report.has_answered() ? guarded([this] { open_dashboard(daemon_); }) : nullptr},
         {},
         {"Fold", order("unpause")},
         {"Pause", order("pause")},
         {"Finish, then pause", order("finish")},
         {},
         {"Open the log and config.xml", [this] { host::open_on_desktop(daemon_.data_directory.string()); }},
         {"Quit", [this] { keeper_.stop(); }},
         {},
         {state}}};
    if (!reason.empty()) {
      look.menu.push_back({printable(reason, kLongestLabel), [reason] { host::show_message(reason); }});
    }
    icon_.show(std::move(look));
    look_at_ = mono_now() + (keeper_.is_done() ? 0s : kInterval);
  }

  std::function<void()> guarded(std::function<void()> action) {
    return [this, action = std::move(action)] {
      try {
        action();
      } catch (const Error& error) {
        host::show_message(error.what());
      }
      look_at_ = {};
    };
  }

  control::DaemonAddress daemon_;
  DaemonKeeper keeper_;
  host::TrayIcon icon_;
  MonoTime look_at_;
};

/// Where the daemon listens. If config.xml is wrong the icon is needed most, and then the file's folder
/// serves.
fs::path data_directory(const std::vector<std::string>& flags) {
  try {
    return config::to_settings(config::load_config(flags)).data_directory;
  } catch (const Error&) {
    return config::config_home(flags).parent_path();
  }
}

void run(const std::vector<std::string>& flags) {
  const control::DaemonAddress daemon{data_directory(flags)};
  make_directories(daemon.data_directory);
  if (const auto alone = io::FileLock::try_acquire(daemon.data_directory / "tray.lock")) {
    Tray(flags, daemon).run();
  } else {
    open_dashboard(daemon);
  }
}

}  // namespace
}  // namespace pleat::tray

int main(int argc, char** argv) {
  try {
    pleat::tray::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    pleat::host::show_message(error.what());
    return 1;
  }
}
