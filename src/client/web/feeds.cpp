#include "feeds.h"

#include <algorithm>
#include <utility>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/limits.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/viewer.h"

namespace pleat::web {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kLogBytes = limits::kMiB;

/// Whole lines from the end of the log's first `size` bytes.
std::string read_backlog(std::uint64_t size) {
  std::string text(std::min(size, kLogBytes), '\0');
  const bool is_cut = text.size() < size;
  try {
    InputFile file(log::file());
    file.seek(size - text.size());
    text.resize(file.read(text));
  } catch (const SystemError&) {
    // There is no file, or it was rotated just now.
    return "";
  }
  return is_cut ? text.substr(text.find('\n') + 1) : text;
}

}  // namespace

LogFeed::LogFeed()
    : subscription_(log::subscribe([this](const log::Entry& entry) {
        const std::lock_guard lock(mutex_);
        if (unsent_.size() < 2 * kLogBytes) {
          unsent_ += entry.line;
        }
      })) {
  const std::string backlog = read_backlog(subscription_.backlog_bytes);
  const std::lock_guard lock(mutex_);
  unsent_.insert(0, backlog);
}

std::vector<std::string> LogFeed::take() {
  const std::lock_guard lock(mutex_);
  return split(std::exchange(unsent_, {}), "\r\n");
}

FrameFeed::FrameFeed(std::string unit, fs::path folder, int first_frame)
    : unit_(std::move(unit)), folder_(std::move(folder)), next_frame_(first_frame) {}

std::optional<std::string> FrameFeed::next(MonoTime now) {
  if (now < retry_at_ || sent_bytes_ >= coreapi::kViewerBytes) {
    return std::nullopt;
  }
  try {
    std::optional<std::string> message = read_next();
    sent_bytes_ += message ? message->size() : 0;
    patience_ = {};
    return message;
  } catch (const Error& error) {
    // It may be half written. If it stays bad, it must not be parsed every second.
    log::debug("Cannot show unit {}: {}", unit_, error.what());
    patience_ = std::clamp<Duration>(2 * patience_, 1s, 10min);
    retry_at_ = now + patience_;
    return std::nullopt;
  }
}

std::optional<std::string> FrameFeed::read_next() {
  if (atoms_ == 0) {
    const std::optional<coreapi::ViewerTopology> topology = coreapi::read_viewer_topology(folder_);
    if (!topology) {
      return std::nullopt;
    }
    atoms_ = topology->atoms.size();
    if (next_frame_ == 0) {
      return fmt::format(R"(["viz","{}","topology",{}])", unit_, to_json(*topology));
    }
  }
  // A core that goes back to a checkpoint writes the later frames anew.
  next_frame_ = std::min(next_frame_, coreapi::count_viewer_frames(folder_));
  const std::optional<coreapi::ViewerFrame> frame = coreapi::read_viewer_frame(folder_, next_frame_, atoms_);
  if (!frame) {
    return std::nullopt;
  }
  return fmt::format(R"(["viz","{}","frames",{},{}])", unit_, next_frame_++, coreapi::to_json(*frame));
}

}  // namespace pleat::web
