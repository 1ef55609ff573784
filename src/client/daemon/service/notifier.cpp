// The protocol of sd_notify(3) is one datagram of NAME=VALUE lines, and systemd promises to keep it so.
#include "notifier.h"

#include <algorithm>
#include <cstddef>

#include <unistd.h>

#include "pleat/base/text.h"
#include "pleat/client/engine/names.h"
#include "pleat/system/io/library_path.h"
#include "pleat/system/io/process.h"

namespace pleat::daemon {
namespace {

using namespace std::chrono_literals;

/// Events come in bursts, and one status line serves for them all.
constexpr Duration kStatusDelay = 200ms;
/// systemd drops a datagram of over 4096 bytes.
constexpr std::size_t kMaxStatusBytes = 900;

std::string summarise(const engine::SlotStatus& slot, const std::vector<engine::UnitStatus>& units) {
  if (slot.reason) {
    return engine::to_string(*slot.reason);
  }
  std::vector<std::string> folding;
  for (const engine::UnitStatus& unit : units) {
    if (unit.record.slot == slot.id && unit.running) {
      const std::int64_t total = unit.record.total_steps;
      folding.push_back(fmt::format("project {} at {}%", unit.record.terms.coordinates.project,
                                    total > 0 ? unit.step * 100 / total : 0));
    }
  }
  return folding.empty() ? "folding" : "folding " + join(folding, ", ");
}

std::string summarise(const engine::Status& status) {
  std::vector<std::string> parts;
  if (status.reason) {
    parts.push_back(engine::to_string(*status.reason));
  }
  for (const engine::Reason& problem : status.problems) {
    parts.push_back(problem.text);
  }
  for (const engine::SlotStatus& slot : status.slots) {
    parts.push_back(fmt::format("Slot {:02}: {}", slot.id, summarise(slot, status.units)));
  }
  return printable(join(parts, "; "), kMaxStatusBytes);
}

/// Half the time after which systemd takes the daemon for hung; zero if nobody watches this process.
Duration watchdog_interval(const io::Environment& environment) {
  const std::string watched = io::variable(environment, "WATCHDOG_PID");
  const auto limit = parse_number<std::int64_t>(io::variable(environment, "WATCHDOG_USEC"));
  if (limit.value_or(0) <= 0 || (!watched.empty() && parse_number<pid_t>(watched) != getpid())) {
    return {};
  }
  return std::clamp<Duration>(Duration(*limit / 2000), 1ms, 24h);
}

}  // namespace

Notifier::Notifier(const Services& services, const control::Backend& backend)
    : backend_(backend),
      status_timer_(services.loop, [this] { send_status(); }),
      watchdog_timer_(services.loop, [this] { feed_watchdog(); }) {
  const io::Environment environment = io::current_environment();
  const std::string path = io::variable(environment, "NOTIFY_SOCKET");
  if (path.empty()) {
    return;
  }
  if ((path[0] != '/' && path[0] != '@') || path.size() >= sizeof address_.sun_path) {
    log::warning("NOTIFY_SOCKET is '{}', which is not a local socket's address. Unset it",
                 printable(path, 200));
    return;
  }
  address_.sun_family = AF_UNIX;
  std::ranges::copy(path, address_.sun_path);
  if (path[0] == '@') {
    address_.sun_path[0] = '\0';
  }
  address_size_ = offsetof(sockaddr_un, sun_path) + path.size();
  socket_ = UniqueFd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!socket_) {
    throw_errno("cannot make a socket to reach systemd");
  }
  watchdog_interval_ = watchdog_interval(environment);
  if (watchdog_interval_ > 0ms) {
    feed_watchdog();
  }
  refresh();
}

void Notifier::refresh() {
  if (socket_ && !std::exchange(refresh_pending_, true)) {
    status_timer_.set(mono_now() + (ready_ ? kStatusDelay : 0ms));
  }
}

void Notifier::stopping(Duration patience) {
  send(fmt::format("STOPPING=1\nEXTEND_TIMEOUT_USEC={}", std::chrono::microseconds(patience).count()));
}

void Notifier::send(const std::string& message) {
  if (socket_ &&
      sendto(socket_.get(), message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL,
             reinterpret_cast<const sockaddr*>(&address_), address_size_) < 0 &&
      !std::exchange(warned_, true)) {
    log::warning("{}. Unset NOTIFY_SOCKET unless a service manager listens there",
                 SystemError(errno, "Cannot report to systemd").what());
  }
}

/// Runs from the loop, so by the first time the sockets listen and the signals are handled.
void Notifier::send_status() {
  refresh_pending_ = false;
  std::string status = summarise(backend_.status());
  const bool first = !std::exchange(ready_, true);
  if (first || status != last_status_) {
    send(fmt::format("{}STATUS={}", first ? "READY=1\n" : "", status));
    last_status_ = std::move(status);
  }
}

/// It runs on the loop's thread, so a loop that hangs starves the watchdog.
void Notifier::feed_watchdog() {
  send("WATCHDOG=1");
  // A part can change the status without a step of the engine.
  refresh();
  watchdog_timer_.set(mono_now() + watchdog_interval_);
}

}  // namespace pleat::daemon
