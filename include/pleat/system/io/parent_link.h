// A child's side of a Process: its private channel, the requests to stop, and its parent's life.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "pleat/base/files.h"

namespace pleat::io {

class ParentLink {
 public:
  enum class IfFull { kWait, kDrop };

  /// From now on only watch() hears the requests to stop. Call it before any thread starts.
  static void hold_stop_requests();

  /// Takes the channel that the variable names, if there is one.
  explicit ParentLink(const char* channel_variable);

  bool has_channel() const { return static_cast<bool>(channel_); }
  void send(std::string_view bytes, IfFull if_full);
  /// Returns when the channel closes, or when the process `lifeline_pid`, unless that is 0, has ended.
  void watch(int lifeline_pid, const std::function<void(std::string_view)>& on_bytes,
             const std::function<void(const std::string& reason)>& on_stop_request);

 private:
  OsHandle channel_;
};

}  // namespace pleat::io
