#include "notifier.h"

#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/client/engine/names.h"
#include "pleat/host/machine/service_manager.h"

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

}  // namespace

Notifier::Notifier(const Services& services, const control::Backend& backend)
    : backend_(backend),
      managed_(host::has_service_manager()),
      status_timer_(services.loop, [this] { send_status(); }),
      watchdog_timer_(services.loop, [this] { feed_watchdog(); }) {
  if (const Duration limit = host::watchdog_limit(); managed_ && limit > 0ms) {
    watchdog_interval_ = std::clamp<Duration>(limit / 2, 1ms, 24h);
    feed_watchdog();
  }
  refresh();
}

void Notifier::refresh() {
  if (managed_ && !std::exchange(refresh_pending_, true)) {
    status_timer_.set(mono_now() + (ready_ ? kStatusDelay : 0ms));
  }
}

void Notifier::stopping(Duration patience) {
  send(fmt::format("STOPPING=1\nEXTEND_TIMEOUT_USEC={}", std::chrono::microseconds(patience).count()));
}

void Notifier::send(const std::string& message) {
  try {
    host::notify_service_manager(message);
  } catch (const SystemError& error) {
    if (!std::exchange(warned_, true)) {
      log::warning("{}. Unset NOTIFY_SOCKET unless a service manager listens there", error.what());
    }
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
