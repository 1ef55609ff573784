// What a session sends only to a client that asked for it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/log_feed.h"

namespace pleat::web {

class LogFeed {
 public:
  /// Starts with the end of the log file.
  LogFeed();

  /// The lines since the last call. A client that falls far behind misses some.
  std::vector<std::string> take();

 private:
  std::mutex mutex_;
  std::string unsent_;
  log::Subscription subscription_;
};

/// A unit's topology and frames, as version 8's "viz" messages.
class FrameFeed {
 public:
  FrameFeed(std::string unit, std::filesystem::path folder, int first_frame);

  const std::string& unit() const { return unit_; }
  /// Nothing while the core has written no more.
  std::optional<std::string> next(MonoTime now);

 private:
  std::optional<std::string> read_next();

  std::string unit_;
  std::filesystem::path folder_;
  int next_frame_;
  /// 0 until the topology has been read.
  std::size_t atoms_ = 0;
  std::uint64_t sent_bytes_ = 0;
  Duration patience_{};
  MonoTime retry_at_;
};

}  // namespace pleat::web
