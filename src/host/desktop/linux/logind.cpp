#include <algorithm>
#include <array>

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/host/desktop/session_manager.h"

#include "bus.h"

namespace pleat::host {
namespace {

using namespace std::chrono_literals;

constexpr BusObject kManager{"org.freedesktop.login1", "/org/freedesktop/login1",
                             "org.freedesktop.login1.Manager"};
/// logind announces no change in a terminal's idleness, so it has to be asked.
constexpr Duration kIdleInterval = 2s;
constexpr Duration kRetryInterval = 30s;
/// The monotonic clock stands still during a sleep, so after this long the sleep never came.
constexpr Duration kLongestWarning = 3min;

std::optional<Presence> ask_presence(Bus& bus) {
  const auto since_us = Bus::read<std::uint64_t>(bus.property(kManager, "IdleSinceHintMonotonic"), 't');
  if (Bus::read<int>(bus.property(kManager, "IdleHint"), 'b') != 0) {
    return Presence{MonoTime(Duration(since_us / 1000))};
  }
  const BusMessage blocked = bus.property(kManager, "BlockInhibited");
  if (since_us != 0 || std::ranges::count(split(Bus::read<const char*>(blocked, 's'), ":"), "idle") > 0) {
    return Presence{};
  }
  // Some desktop has never told logind anything, and would look busy for ever.
  return std::nullopt;
}

/// An inhibitor lock, which lasts while its descriptor is open.
class Lock {
 public:
  Lock(const char* what, const char* why, const char* mode) : what_(what), why_(why), mode_(mode) {}

  void hold(bool wanted, Bus& bus) {
    if (!wanted) {
      *this = {what_, why_, mode_};
    } else if (!fd_ && mono_now() >= retry_at_) {
      try {
        const BusMessage reply = bus.call(kManager, "Inhibit", "ssss", what_, "Pleat", why_, mode_);
        fd_ = OsHandle(fcntl(Bus::read<int>(reply, 'h'), F_DUPFD_CLOEXEC, 3));
        problem_.clear();
      } catch (const Error& error) {
        log::debug("Cannot {} {}: {}", mode_, what_, error.what());
        problem_ = error.what();
        retry_at_ = mono_now() + kRetryInterval;
      }
    }
  }

  const std::string& problem() const { return problem_; }

 private:
  const char* what_;
  const char* why_;
  const char* mode_;
  OsHandle fd_;
  std::string problem_;
  MonoTime retry_at_;
};

/// One connection to the system bus, with the locks that were taken through it.
class Connection {
 public:
  Connection() {
    for (const char* signal : {"PrepareForSleep", "PrepareForShutdown"}) {
      Bus::check(sd_bus_match_signal(bus_.get(), nullptr, kManager.service, kManager.path, kManager.interface,
                                     signal, on_warning, this),
                 signal);
    }
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  int fd() const { return sd_bus_get_fd(bus_.get()); }

  void follow(const SessionWishes& wishes) {
    block_.hold(wishes.block_sleep, bus_);
    delay_.hold(wishes.delay_sleep, bus_);
    try {
      presence_ = wishes.watch_idle ? ask_presence(bus_) : std::nullopt;
    } catch (const Error&) {
      presence_.reset();
    }
  }

  /// Handles one message, and returns whether there was one. Throws if the bus has gone.
  bool process() {
    const int result = sd_bus_process(bus_.get(), nullptr);
    Bus::check(result, "reading");
    return result > 0;
  }

  SessionNews news() const {
    return {warned_at_ && mono_now() - *warned_at_ < kLongestWarning, presence_, block_.problem()};
  }

  bool has_problem() const { return !block_.problem().empty() || !delay_.problem().empty(); }

 private:
  static int on_warning(sd_bus_message* message, void* self, sd_bus_error* /*error*/) {
    int beginning = 0;
    if (sd_bus_message_read_basic(message, 'b', &beginning) > 0) {
      static_cast<Connection*>(self)->warned_at_ = beginning != 0 ? std::optional(mono_now()) : std::nullopt;
    }
    return 0;
  }

  Bus bus_{sd_bus_open_system};
  Lock delay_{"sleep:shutdown", "Saving a checkpoint", "delay"};
  Lock block_{"sleep", "Folding", "block"};
  std::optional<Presence> presence_;
  std::optional<MonoTime> warned_at_;
};

}  // namespace

SessionManager::SessionManager() : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wake_) {
    throw_errno("cannot make an event descriptor");
  }
}

void SessionManager::wake() {
  eventfd_write(wake_.get(), 1);
}

void SessionManager::run(const std::function<void(const SessionNews&)>& on_news,
                         const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { wake(); });
  std::optional<Connection> connection;
  SessionNews told;
  const auto tell = [&](const SessionNews& news) {
    if (std::exchange(told, news) != news) {
      on_news(news);
    }
  };
  while (!stop.stop_requested()) {
    const SessionWishes wishes = (std::lock_guard(mutex_), wishes_);
    try {
      if (!connection && wishes != SessionWishes{}) {
        connection.emplace();
      }
      if (connection) {
        connection->follow(wishes);
        // A warning and its end can arrive together, and both matter.
        while (connection->process()) {
          tell(connection->news());
        }
      }
      tell(connection ? connection->news() : SessionNews{});
    } catch (const Error& error) {
      connection.reset();
      tell({.why_not_blocked = wishes.block_sleep ? error.what() : ""});
    }
    const bool unsettled =
        connection ? connection->has_problem() || told.going_down : wishes != SessionWishes{};
    const Duration patience = connection && wishes.watch_idle ? kIdleInterval
                              : unsettled                     ? kRetryInterval
                                                              : -1ms;
    std::array<pollfd, 2> awaited{{{wake_.get(), POLLIN}, {connection ? connection->fd() : -1, POLLIN}}};
    poll(awaited.data(), awaited.size(), static_cast<int>(patience.count()));
    eventfd_t count = 0;
    eventfd_read(wake_.get(), &count);
  }
}

}  // namespace pleat::host
