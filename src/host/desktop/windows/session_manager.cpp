#include "pleat/host/desktop/session_manager.h"

#include "pleat/base/log.h"

#include "hidden_window.h"
// These need windows.h.
#include <powrprof.h>
#include <shellapi.h>

namespace pleat::host {
namespace {

using namespace std::chrono_literals;

constexpr Duration kIdleInterval = 2s;
/// Input within this counts as someone at the machine, and a smaller change in its time is no news.
constexpr Duration kInputResolution = 3s;
/// Windows waits 2 s before a sleep. At a logoff it waits for as long as the person lets it.
constexpr Duration kSleepDelay = 2s;
constexpr Duration kLogoffDelay = 30s;
/// The monotonic clock stands still during a sleep, so after this long the sleep never came.
constexpr Duration kLongestWarning = 3min;
/// Above the usual 0x280, so that the daemon hears of a logoff before its cores are ended.
constexpr DWORD kShutdownOrder = 0x3ff;

/// A game with a gamepad, a film or a talk gives no input.
bool is_watched() {
  QUERY_USER_NOTIFICATION_STATE screen = QUNS_ACCEPTS_NOTIFICATIONS;
  SHQueryUserNotificationState(&screen);
  EXECUTION_STATE needs = 0;
  CallNtPowerInformation(SystemExecutionState, nullptr, 0, &needs, sizeof needs);
  return screen == QUNS_BUSY || screen == QUNS_RUNNING_D3D_FULL_SCREEN || screen == QUNS_PRESENTATION_MODE ||
         (needs & ES_DISPLAY_REQUIRED) != 0;
}

class PresenceWatch {
 public:
  std::optional<Presence> ask() {
    LASTINPUTINFO input{sizeof input};
    if (GetLastInputInfo(&input) == 0) {
      return std::nullopt;
    }
    const MonoTime now = mono_now();
    if (const MonoTime last = is_watched() ? now : now - Duration(GetTickCount() - input.dwTime);
        !last_use_ || last - *last_use_ >= kInputResolution || now - last < kInputResolution) {
      last_use_ = last;
    }
    return now - *last_use_ < kInputResolution ? Presence{} : Presence{last_use_};
  }

 private:
  std::optional<MonoTime> last_use_;
};

}  // namespace

SessionManager::SessionManager() : wake_(windows::make_event()) {}

void SessionManager::wake() {
  SetEvent(windows::raw(wake_));
}

void SessionManager::run(const std::function<void(const SessionNews&)>& on_news,
                         const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { wake(); });
  const auto current_wishes = [this] {
    ResetEvent(windows::raw(wake_));
    const std::lock_guard lock(mutex_);
    return wishes_;
  };
  SessionNews news;
  std::optional<MonoTime> warned_at;
  SessionNews told;
  const auto tell = [&] {
    news.going_down = warned_at && mono_now() - *warned_at < kLongestWarning;
    if (std::exchange(told, news) != news) {
      on_news(news);
    }
  };
  // Windows goes on when the message has been answered, so the answer waits for the cores' checkpoints.
  const auto warn = [&](Duration longest) {
    warned_at = mono_now();
    tell();
    while (current_wishes().delay_sleep && !stop.stop_requested() && mono_now() - *warned_at < longest) {
      WaitForSingleObject(windows::raw(wake_), 100);
    }
  };
  try {
    SetProcessShutdownParameters(kShutdownOrder, 0);
    const HiddenWindow window(L"PleatSession",
                              [&](UINT message, WPARAM what, LPARAM) -> std::optional<LRESULT> {
                                if (message == WM_POWERBROADCAST && what == PBT_APMSUSPEND) {
                                  warn(kSleepDelay);
                                } else if (message == WM_POWERBROADCAST && what == PBT_APMRESUMEAUTOMATIC) {
                                  warned_at.reset();
                                } else if (message == WM_ENDSESSION && what != 0) {
                                  warn(kLogoffDelay);
                                }
                                return std::nullopt;
                              });
    // A machine with modern standby tells only those who ask.
    const std::shared_ptr<void> standby(
        RegisterSuspendResumeNotification(window.get(), DEVICE_NOTIFY_WINDOW_HANDLE),
        UnregisterSuspendResumeNotification);
    PresenceWatch presence;
    for (SessionWishes wishes = current_wishes(); !stop.stop_requested(); wishes = current_wishes()) {
      wishes.delay_sleep ? ShutdownBlockReasonCreate(window.get(), L"Saving a checkpoint")
                         : ShutdownBlockReasonDestroy(window.get());
      const bool obeyed =
          SetThreadExecutionState(ES_CONTINUOUS | (wishes.block_sleep ? ES_SYSTEM_REQUIRED : 0)) != 0;
      news.why_not_blocked = obeyed || !wishes.block_sleep ? "" : "Windows refuses to stay awake";
      news.presence = wishes.watch_idle ? presence.ask() : std::nullopt;
      tell();
      HiddenWindow::serve(
          &wake_, wishes.watch_idle || news.going_down ? windows::patience_ms(kIdleInterval) : INFINITE);
    }
  } catch (const Error& error) {
    log::warning("Sleep and idleness go unnoticed: {}", error.what());
  }
}

}  // namespace pleat::host
