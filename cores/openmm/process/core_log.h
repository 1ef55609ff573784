// The core's logs and progress file. Safe from any thread; the disk is written by a thread of its own.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include <fmt/core.h>

#include "pleat/base/files.h"

#include "worker.h"

namespace pleat::core {

/// The folder, inside the unit's, of the inputs, checkpoints and outputs.
inline constexpr const char* kWorkFolder = "01";

class CoreLog {
 public:
  /// Until this is called, lines go to standard error.
  void open(const fs::path& unit_folder);

  /// A line for logfile_01.txt, which the client copies into its own log, and for science.log.
  template <typename... Args>
  void say(fmt::format_string<Args...> format, Args&&... args) {
    write(fmt::format(format, std::forward<Args>(args)...), Audience::kEveryone);
  }

  /// A line for science.log alone.
  template <typename... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    write(fmt::format(format, std::forward<Args>(args)...), Audience::kResearchers);
  }

  /// Says the last line. What other threads say afterwards is dropped.
  void end_with(std::string_view text) { write(text, Audience::kEveryone, true); }

  /// Updates wuinfo_01.dat.
  void set_percent(int percent);

  /// Throws if a write has failed.
  void check() { worker_.check(); }
  /// Waits until all is written, then checks.
  void flush() { worker_.drain(); }

 private:
  enum class Audience { kEveryone, kResearchers };

  void write(std::string_view text, Audience audience, bool is_last = false);

  std::atomic<int> latest_percent_ = 0;

  // Only the worker touches these.
  fs::path folder_;
  std::optional<OutputFile> log_;
  std::optional<OutputFile> science_;
  bool ended_ = false;

  Worker worker_;
};

/// Readers see the old contents or the new. Unlike write_file_atomically(), this does not wait for the disk.
void replace_file(const fs::path& path, std::string_view bytes);
/// The same for a file that only monitors read. While one holds it, as it can on Windows, it stays as it is.
void show_to_monitors(const fs::path& path, std::string_view bytes);

}  // namespace pleat::core
