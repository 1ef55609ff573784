#include "pleat/host/desktop/desktop_idle.h"

#include <array>
#include <cstdlib>

#include <fcntl.h>
#include <unistd.h>

#include "pleat/base/environment.h"
#include "pleat/base/text.h"
#include "pleat/system/io/process.h"

#include "bus.h"

namespace pleat::host {
namespace {

using namespace std::chrono_literals;

constexpr BusObject kMutter{"org.gnome.Mutter.IdleMonitor", "/org/gnome/Mutter/IdleMonitor/Core",
                            "org.gnome.Mutter.IdleMonitor"};
constexpr BusObject kGnomeSession{"org.gnome.SessionManager", "/org/gnome/SessionManager",
                                  "org.gnome.SessionManager"};
constexpr BusObject kScreenSaver{"org.freedesktop.ScreenSaver", "/org/freedesktop/ScreenSaver",
                                 "org.freedesktop.ScreenSaver"};
constexpr BusObject kPowerManager{"org.freedesktop.PowerManagement",
                                  "/org/freedesktop/PowerManagement/Inhibit",
                                  "org.freedesktop.PowerManagement.Inhibit"};
constexpr std::uint32_t kGnomeInhibitsIdle = 8;
constexpr std::chrono::seconds kSwayidleTimeout = 3s;
constexpr Duration kSwayidleRetry = 1min;
/// It searches PATH.
constexpr const char* kEnv = "/usr/bin/env";

std::optional<Duration> ask_xprintidle() {
  const io::Captured answer = io::run_captured({kEnv, {"xprintidle"}}, 2s);
  const auto milliseconds = parse_number<std::uint32_t>(trim(answer.output));
  return milliseconds ? std::optional(Duration(*milliseconds)) : std::nullopt;
}

/// A Wayland compositor cannot be asked; it announces when idleness begins and ends.
class Swayidle {
 public:
  std::optional<Duration> ask() {
    if (process_ && process_->wait(0ms)) {
      process_.reset();
    }
    if (!process_) {
      if (mono_now() >= started_ + kSwayidleRetry) {
        start();
      }
      return std::nullopt;
    }
    std::array<char, 256> marks{};
    for (ssize_t count = 0; (count = read(output_.get(), marks.data(), marks.size())) > 0;) {
      idle_since_ = marks.at(count - 1) == 'i' ? std::optional(mono_now() - kSwayidleTimeout) : std::nullopt;
    }
    return idle_since_ ? mono_now() - *idle_since_ : 0ms;
  }

 private:
  void start() {
    io::Pipe pipe = io::make_pipe();
    started_ = mono_now();
    idle_since_.reset();
    // With no configuration file of its own, it would also run the user's screen locker.
    process_.emplace(io::ProcessSpec{
        .program = kEnv,
        .arguments = {"swayidle", "-w", "-C", "/dev/null", "timeout",
                      std::to_string(kSwayidleTimeout.count()), "printf i", "resume", "printf a"},
        .output = &pipe.write});
    output_ = std::move(pipe.read);
    fcntl(output_.get(), F_SETFL, O_NONBLOCK);
  }

  std::optional<io::Process> process_;
  OsHandle output_;
  MonoTime started_ = MonoTime::min();
  std::optional<MonoTime> idle_since_;
};

}  // namespace

struct DesktopIdle::State {
  /// Nothing if there is no bus, or no such service on it.
  template <typename Value, typename... Arguments>
  std::optional<Value> query(const BusObject& object, const char* method, char result, const char* types = "",
                             Arguments... arguments) {
    try {
      if (!bus || sd_bus_is_open(bus->get()) <= 0) {
        bus.emplace(sd_bus_open_user);
      }
      // Calling an absent service would start it, and so a part of some other desktop.
      const BusObject broker{"org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus"};
      if (Bus::read<int>(bus->call(broker, "NameHasOwner", "s", object.service), 'b') == 0) {
        return std::nullopt;
      }
      return Bus::read<Value>(bus->call(object, method, types, arguments...), result);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  std::optional<Answer> since_input() {
    if (const auto milliseconds = query<std::uint64_t>(kMutter, "GetIdletime", 't')) {
      return Answer{Duration(*milliseconds), "GNOME"};
    }
    // Under Wayland, the X server sees only the input that goes to its own windows.
    if (!variable("WAYLAND_DISPLAY").empty()) {
      const std::optional<Duration> idle = swayidle.ask();
      return idle ? std::optional(Answer{*idle, "swayidle"}) : std::nullopt;
    }
    if (const std::optional<Duration> idle = !variable("DISPLAY").empty() ? ask_xprintidle() : std::nullopt) {
      return Answer{*idle, "xprintidle"};
    }
    // KDE answers in milliseconds.
    const auto milliseconds = query<std::uint32_t>(kScreenSaver, "GetSessionIdleTime", 'u');
    return milliseconds ? std::optional(Answer{Duration(*milliseconds), "the screen saver"}) : std::nullopt;
  }

  bool is_inhibited() {
    return query<int>(kGnomeSession, "IsInhibited", 'b', "u", kGnomeInhibitsIdle).value_or(0) != 0 ||
           query<int>(kPowerManager, "HasInhibit", 'b').value_or(0) != 0;
  }

  std::optional<Bus> bus;
  Swayidle swayidle;
  MonoTime inhibited_at = MonoTime::min();
};

DesktopIdle::DesktopIdle() : state_(std::make_unique<State>()) {}

DesktopIdle::~DesktopIdle() = default;

std::optional<DesktopIdle::Answer> DesktopIdle::ask() {
  std::optional<Answer> answer = state_->since_input();
  const MonoTime now = mono_now();
  if (answer && state_->is_inhibited()) {
    state_->inhibited_at = now;
  }
  // The wait starts afresh when the film ends.
  if (answer && now - answer->idle_for < state_->inhibited_at) {
    answer->idle_for = now - state_->inhibited_at;
  }
  return answer;
}

}  // namespace pleat::host
