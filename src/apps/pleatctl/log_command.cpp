#include <cstdio>
#include <deque>

#include "pleat/base/log_line.h"
#include "pleat/base/text.h"

#include "daemon_commands.h"
#include "log_reader.h"
#include "terminal.h"

namespace pleat {
namespace {

constexpr const char* kLogName = "log.txt";

/// Takes "1", "01" or, with the label "fs", "FS01".
std::optional<int> id_option(Arguments& arguments, std::string_view name, std::string_view label) {
  const std::optional<std::string> text = arguments.option(name);
  if (!text) {
    return std::nullopt;
  }
  const std::optional<int> id =
      parse_number<int>(text->substr(to_lower(*text).starts_with(label) ? label.size() : 0));
  if (!id) {
    throw UsageError("{} takes a number as pleatctl status shows it, not '{}'", name, printable(*text, 40));
  }
  return id;
}

log::Level level_option(Arguments& arguments) {
  const std::string level = to_lower(arguments.option("--level").value_or("info"));
  if (level != "info" && level != "warning" && level != "error") {
    throw UsageError("--level must be info, warning or error, not '{}'", printable(level, 40));
  }
  return level == "error"     ? log::Level::kError
         : level == "warning" ? log::Level::kWarning
                              : log::Level::kDebug;
}

class Printer {
 public:
  explicit Printer(Arguments& arguments)
      : slot_(id_option(arguments, "--slot", "fs")),
        unit_(id_option(arguments, "--unit", "wu")),
        level_(level_option(arguments)),
        last_(arguments.integer_option("-n", 0, INT32_MAX)) {}

  void take(std::string_view text) {
    const std::string safe = printable(text, 4 * text.size());
    const log::Line line = log::parse_line(safe);
    if (line.level < level_ || (slot_ && line.slot != slot_) || (unit_ && line.unit != unit_)) {
      return;
    }
    held_.push_back(paint_log_line(safe));
    if (!last_) {
      release();
    } else if (std::cmp_greater(held_.size(), *last_)) {
      held_.pop_front();
    }
  }

  /// Prints the last lines that were asked for, and every line from now on.
  void release() {
    last_.reset();
    for (; !held_.empty(); held_.pop_front()) {
      fmt::print("{}\n", held_.front());
    }
  }

 private:
  std::optional<int> slot_;
  std::optional<int> unit_;
  log::Level level_;
  std::optional<std::int64_t> last_;
  std::deque<std::string> held_;
};

/// The log is most wanted when the daemon has stopped.
bool print_file(const Target& target, Printer& printer) {
  const std::optional<fs::path> folder = target.folder_with(kLogName);
  if (std::error_code barred; !folder || !fs::exists(*folder / kLogName, barred)) {
    return false;
  }
  InputFile file(*folder / kLogName);
  LineSplitter lines(16 << 10, [&](std::string_view line) { printer.take(line); });
  copy_stream(file, lines);
  lines.flush();
  printer.release();
  std::fflush(stdout);
  fmt::print(stderr, "pleatctl: no pleatd is running; that was {}\n", file.path().string());
  return true;
}

}  // namespace

int log_command(Arguments& arguments, const Target& target) {
  const bool short_flag = arguments.flag("-f");
  const bool follow = arguments.flag("--follow") || short_flag;
  Printer printer(arguments);
  arguments.finish();
  std::optional<LogReader> reader;
  try {
    reader.emplace(target.daemon(), "restart", [&](std::string_view line) { printer.take(line); });
  } catch (const control::NoDaemon&) {
    if (follow || !print_file(target, printer)) {
      throw;
    }
    return 0;
  }
  if (!follow) {
    reader->connection().end_requests();
  }
  while (reader->read()) {
    if (follow && reader->is_past_backlog()) {
      printer.release();
      std::fflush(stdout);
    }
  }
  printer.release();
  if (follow) {
    throw Error("pleatd has closed the connection. Run pleatctl log to see whether it has stopped");
  }
  return 0;
}

}  // namespace pleat
