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
void declare_id(CommandLine& line, const char* name, std::string_view label, std::optional<int>& id) {
  line.option(name, [=, &id](const std::string& text) {
    id = parse_number<int>(text.substr(to_lower(text).starts_with(label) ? label.size() : 0));
    if (!id) {
      throw UsageError("{} takes a number as pleatctl status shows it, not '{}'", name, printable(text, 40));
    }
  });
}

log::Level level_named(const std::string& word) {
  const std::string level = one_of("--level", word, {"info", "warning", "error"});
  return level == "error"     ? log::Level::kError
         : level == "warning" ? log::Level::kWarning
                              : log::Level::kDebug;
}

class Printer {
 public:
  explicit Printer(CommandLine& line) {
    declare_id(line, "--slot", "fs", slot_);
    declare_id(line, "--unit", "wu", unit_);
    line.option("--level", [this](const std::string& word) { level_ = level_named(word); });
    line.number("-n", last_, 0, INT32_MAX);
  }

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
  log::Level level_ = log::Level::kDebug;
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

int log_command(CommandLine& line, const Target& target) {
  bool follow = false;
  line.flag("-f,--follow", follow);
  Printer printer(line);
  line.parse();
  std::optional<LogReader> reader;
  try {
    reader.emplace(target.daemon(), "restart", [&](std::string_view text) { printer.take(text); });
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
