#include "terminal.h"

#include <fmt/core.h>

#include "pleat/base/environment.h"
#include "pleat/base/log_line.h"
#include "pleat/base/text.h"
#include "pleat/system/io/screen.h"

namespace pleat {
namespace {

enum class Color { kBold = 1, kRed = 31, kGreen = 32, kYellow = 33 };

std::string paint(std::string_view text, Color color) {
  return wants_color() ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(color), text) : std::string(text);
}

Color color_of_state(std::string_view state) {
  return state == "RUNNING" || state == "FINISHING" ? Color::kGreen
         : state == "FAILED" || state == "DISABLED" ? Color::kRed
                                                    : Color::kYellow;
}

}  // namespace

bool wants_color() {
  static const bool wanted =
      io::output_is_terminal() && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
  return wanted;
}

std::vector<std::string> safe_lines(std::string_view text) {
  std::vector<std::string> lines = split(text, "\r\n");
  for (std::string& line : lines) {
    line = printable(line, 4 * line.size());
  }
  return lines;
}

std::string paint_status_line(const std::string& line) {
  if (line.starts_with("Slot ")) {
    const std::size_t begin = line.find("  ");
    const std::size_t end = begin == std::string::npos ? begin : line.find("  ", begin + 2);
    if (end != std::string::npos) {
      const std::string state = line.substr(begin + 2, end - begin - 2);
      return paint(line.substr(0, begin), Color::kBold) + "  " + paint(state, color_of_state(state)) +
             line.substr(end);
    }
  }
  if (line.starts_with("Alert:") || line.starts_with("Problem:") || line.starts_with("Not folding:")) {
    return paint(line, Color::kYellow);
  }
  return line.starts_with("  Fix ") ? paint(line, Color::kBold) : line;
}

std::string paint_log_line(const std::string& line) {
  const log::Level level = log::parse_line(line).level;
  return level < log::Level::kWarning
             ? line
             : paint(line, level == log::Level::kError ? Color::kRed : Color::kYellow);
}

}  // namespace pleat
