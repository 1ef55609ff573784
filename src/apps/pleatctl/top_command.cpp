#include <algorithm>
#include <cstdio>
#include <deque>
#include <thread>

#include "pleat/base/text.h"
#include "pleat/system/io/screen.h"

#include "daemon_commands.h"
#include "log_reader.h"
#include "terminal.h"

namespace pleat {
namespace {

constexpr std::size_t kMaxLogLines = 200;
constexpr const char* kKeys = "p pause   u unpause   f finish   q quit";

/// Breaks at spaces, and lines the rest up under a row's text.
std::vector<std::string> wrap(std::string line, std::size_t width) {
  constexpr std::size_t kIndent = 12;
  std::vector<std::string> parts;
  while (line.size() > width) {
    const std::size_t space = line.rfind(' ', width);
    if (space == std::string::npos || space <= kIndent) {
      break;
    }
    parts.push_back(line.substr(0, space));
    line = std::string(kIndent, ' ') + line.substr(space + 1);
  }
  parts.push_back(line);
  return parts;
}

class View {
 public:
  explicit View(control::DaemonAddress address) : address_(std::move(address)) {}

  /// A daemon that has gone is waited for.
  void refresh() {
    try {
      status_ = safe_lines(control::ask(address_, "status"));
      if (!reader_) {
        log_.clear();
        reader_.emplace(address_, "tail", [this](std::string_view line) { add_log_line(line); });
      }
    } catch (const Error& error) {
      status_ = {"Problem: " + printable(error.what())};
    }
  }

  const OsHandle* log_socket() { return reader_ ? &reader_->connection().socket() : nullptr; }

  void read_log() {
    if (reader_ && !reader_->read()) {
      reader_.reset();
    }
  }

  void press(char key) {
    const char* command = key == 'p' ? "pause" : key == 'u' ? "unpause" : key == 'f' ? "finish" : nullptr;
    try {
      if (command != nullptr) {
        control::ask(address_, command);
      }
    } catch (const Error& error) {
      add_log_line(fmt::format("ERROR:{}", error.what()));
    }
  }

  void draw() const {
    const io::Screen::Size size = io::Screen::size();
    std::vector<std::string> rows{fmt::format("Pleat   {} UTC   {}", format_time(wall_now(), "%T"), kKeys),
                                  ""};
    for (const std::string& line : status_) {
      for (const std::string& part : wrap(line, size.columns)) {
        rows.push_back(paint_status_line(part));
      }
    }
    rows.emplace_back();
    rows.resize(std::min<std::size_t>(rows.size(), size.rows));
    const auto room = static_cast<std::ptrdiff_t>(std::min(log_.size(), size.rows - rows.size()));
    rows.insert(rows.end(), log_.end() - room, log_.end());
    fmt::print("\x1b[H\x1b[K{}\x1b[J", join(rows, "\n\x1b[K"));
    std::fflush(stdout);
  }

 private:
  void add_log_line(std::string_view line) {
    log_.push_back(paint_log_line(printable(line)));
    if (log_.size() > kMaxLogLines) {
      log_.pop_front();
    }
  }

  control::DaemonAddress address_;
  std::optional<LogReader> reader_;
  std::vector<std::string> status_;
  std::deque<std::string> log_;
};

void show(const control::DaemonAddress& address, Duration interval) {
  io::Screen screen;
  View view(address);
  for (MonoTime next;;) {
    if (mono_now() >= next) {
      view.refresh();
      next = mono_now() + interval;
    }
    view.draw();
    const io::Screen::Input input = screen.wait(view.log_socket(), next);
    if (input.ended || input.key == 'q') {
      return;
    }
    if (input.socket_is_ready) {
      view.read_log();
    }
    if (input.key) {
      view.press(*input.key);
      next = {};
    }
  }
}

}  // namespace

int top_command(CommandLine& line, const Target& target) {
  std::chrono::seconds interval(1);
  line.number("--interval", interval, 1, 3600);
  line.parse();
  const control::DaemonAddress address = target.daemon();
  // Asked before the screen is taken, so that a first failure stays in view.
  std::string status = control::ask(address, "status");
  while (!io::output_is_terminal()) {
    fmt::print("{}\n{}\n\n", format_iso(wall_now()), join(safe_lines(status), "\n"));
    std::fflush(stdout);
    std::this_thread::sleep_for(interval);
    status = control::ask(address, "status");
  }
  show(address, interval);
  return 0;
}

}  // namespace pleat
