// The process's log, in FAHClient 7's grammar: "HH:MM:SS:", then "WARNING:" or "ERROR:", then the text.
// Safe from any thread. A message is always one printable line. Until open() is called, lines go to standard
// error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace pleat::log {

enum class Level { kDebug, kInfo, kWarning, kError };

struct Options {
  /// Empty for none. An existing file is first moved into `rotate_directory`, as is one that reaches
  /// `max_bytes`.
  std::filesystem::path file;
  std::filesystem::path rotate_directory;
  /// How many old logs to keep; 0 keeps all.
  int rotate_max = 16;
  std::uint64_t max_bytes = 16 << 20;
  bool to_screen = true;
  Level level = Level::kInfo;
  /// Without it the file is added to, or emptied first if `truncate` is set.
  bool rotate = true;
  bool truncate = false;
  /// The parts of a line's stamp.
  bool date = false;
  bool time = true;
  /// Between date bars; 0 for none.
  int date_bar_seconds = 21600;
  /// Only ever on a terminal.
  bool color = false;
  bool crlf = false;
};

/// Opening the file that is already open only changes the other options.
void open(const Options& options);
/// Empty if there is none.
std::filesystem::path file();
void write(Level level, std::string_view text);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kDebug, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace pleat::log
