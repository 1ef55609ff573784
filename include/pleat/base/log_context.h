// What a server's log needs beyond log.h: dates, who a line is about, and a bound on what others can cause.
#pragma once

#include <mutex>
#include <set>
#include <string>

#include "pleat/base/clock.h"

namespace pleat::log {

/// Lines go on to standard error, and begin with "YYYY-MM-DD:".
void add_dates();

/// While this lives, each line of this thread begins with what `text` holds at that moment.
class Prefix {
 public:
  explicit Prefix(const std::string& text);
  Prefix(const Prefix&) = delete;
  Prefix& operator=(const Prefix&) = delete;
  ~Prefix();

 private:
  const std::string* outer_;
};

/// Keeps a peer from filling the log. Safe from any thread.
class Throttle {
 public:
  Throttle(Duration period, std::size_t most_topics) : period_(period), most_topics_(most_topics) {}

  /// True once in a period for each topic, and for only so many topics.
  bool admits(const std::string& topic, MonoTime now = mono_now());

 private:
  Duration period_;
  std::size_t most_topics_;
  std::mutex mutex_;
  std::set<std::string> topics_;
  MonoTime period_end_;
};

}  // namespace pleat::log
