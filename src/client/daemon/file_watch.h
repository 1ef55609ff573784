// Notices when files are saved, however an editor does it, without polling.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "pleat/system/io/event_loop.h"

namespace pleat::daemon {

class FileWatch {
 public:
  /// `on_change` comes once the files have been still for a moment. It may come when nothing has changed.
  FileWatch(io::EventLoop& loop, std::function<void()> on_change);

  /// Replaces the list. A file need not exist, but its folder must. If some cannot be watched, it watches the
  /// rest and throws SystemError.
  void watch(const std::vector<fs::path>& files);

 private:
  void on_events(std::string_view bytes);

  io::EventLoop& loop_;
  io::Timer settle_;
  int inotify_ = -1;
  std::optional<io::Stream> events_;
  /// The names that matter in each watched folder. An empty name stands for all.
  std::map<int, std::set<std::string>> names_;
};

}  // namespace pleat::daemon
