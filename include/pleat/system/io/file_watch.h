// Notices when files are saved, however an editor does it, without polling.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "pleat/system/io/event_loop.h"

namespace pleat::io {

class FileWatch {
 public:
  /// `on_change` comes once the files have been still for a moment. It may come when nothing has changed.
  FileWatch(EventLoop& loop, std::function<void()> on_change);

  /// Replaces the list. A file need not exist, but its folder must. If some cannot be watched, it watches the
  /// rest and throws SystemError.
  void watch(const std::vector<fs::path>& files);

 private:
  void on_events(std::string_view bytes);

  EventLoop& loop_;
  Timer settle_;
  int inotify_ = -1;
  std::optional<Stream> events_;
  /// The names that matter in each watched folder. An empty name stands for all.
  std::map<int, std::set<std::string>> names_;
};

}  // namespace pleat::io
