#include "idle_helpers.h"

#include "pleat/base/text.h"
#include "pleat/host/desktop/desktop_idle.h"
#include "pleat/system/io/local_socket.h"

namespace pleat::daemon {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostHelpers = 32;
constexpr std::size_t kMaxLineBytes = 32;
constexpr Duration kReportLifetime = 10s;
/// Reports come in whole seconds and a little late, so less than this is no news.
constexpr Duration kResolution = 3s;

}  // namespace

IdleHelpers::IdleHelpers(const Services& services, std::function<void()> on_change)
    : services_(services),
      on_change_(std::move(on_change)),
      path_(services.data.root / host::kIdleSocket),
      acceptor_(services.loop, io::listen_at(path_), [this](OsHandle fd) { accept(std::move(fd)); }) {}

IdleHelpers::~IdleHelpers() {
  std::error_code ignored;
  fs::remove(path_, ignored);
}

void IdleHelpers::accept(OsHandle connection) {
  if (helpers_.size() >= kMostHelpers) {
    return;
  }
  const auto helper = helpers_.emplace(helpers_.end());
  helper->lines.emplace(kMaxLineBytes, [this, helper](std::string_view line) { hear(*helper, line); });
  helper->expiry.emplace(services_.loop, [this, helper] { hear(*helper, "unknown"); });
  helper->stream.emplace(
      services_.loop, std::move(connection),
      [helper](std::string_view bytes) { helper->lines->write(bytes); },
      [this, helper] {
        helpers_.erase(helper);
        on_change_();
      });
}

void IdleHelpers::hear(Helper& helper, std::string_view line) {
  if (const std::optional<std::uint32_t> seconds = parse_number<std::uint32_t>(line)) {
    const Duration idle_for = std::chrono::seconds(*seconds);
    const MonoTime since = mono_now() - idle_for;
    const std::optional<MonoTime> before = helper.presence.value_or(host::Presence{}).idle_since;
    if (idle_for < kResolution) {
      helper.presence = host::Presence{};
    } else if (!before || std::chrono::abs(since - *before) >= kResolution) {
      helper.presence = host::Presence{since};
    }
    helper.expiry->set(mono_now() + kReportLifetime);
  } else {
    helper.presence.reset();
  }
  on_change_();
}

std::optional<host::Presence> IdleHelpers::presence() const {
  std::optional<host::Presence> all;
  for (const Helper& helper : helpers_) {
    if (helper.presence && !helper.presence->idle_since) {
      return helper.presence;
    }
    if (helper.presence && (!all || all->idle_since < helper.presence->idle_since)) {
      all = helper.presence;
    }
  }
  return all;
}

}  // namespace pleat::daemon
