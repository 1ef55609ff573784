// Follows the log file from inside the process.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

namespace pleat::log {

struct Entry {
  /// One line as the file has it, with its line end.
  std::string_view line;
  /// The log was rotated, and this is the first line of the new file.
  bool begins_file = false;
};

/// Destroying it ends the calls, and waits for one that is under way.
struct Subscription {
  /// How much the file held at the start. Every later byte goes to the callback.
  std::uint64_t backlog_bytes = 0;
  std::shared_ptr<void> handle;
};

/// `on_entry` is called on whichever thread logs, with the log locked. It must not log, subscribe or block:
/// copy the line and post it.
[[nodiscard]] Subscription subscribe(std::function<void(const Entry&)> on_entry);

}  // namespace pleat::log
