// Notices when files are saved, however an editor does it, without polling.
#pragma once

#include <vector>

#include "pleat/system/io/event_loop.h"

namespace pleat::io {

class FileWatch {
 public:
  /// `on_change` comes once the files have been still for a moment. It may come when nothing has changed.
  FileWatch(EventLoop& loop, std::function<void()> on_change);
  ~FileWatch();

  /// Replaces the list. A file need not exist, but its folder must. If some cannot be watched, it watches the
  /// rest and throws SystemError.
  void watch(const std::vector<fs::path>& files);

 private:
  /// An editor may rename the old file away before it writes the new one.
  static constexpr Duration kSettleTime{200};

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pleat::io
