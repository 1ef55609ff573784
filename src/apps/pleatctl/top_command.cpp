#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <deque>
#include <thread>

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "pleat/base/text.h"

#include "daemon_commands.h"
#include "log_reader.h"
#include "terminal.h"

namespace pleat {
namespace {

constexpr std::size_t kMaxLogLines = 200;
constexpr const char* kKeys = "p pause   u unpause   f finish   q quit";

volatile std::sig_atomic_t interrupted = 0;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

/// The terminal's other screen, with keys read one by one. A signal ends the view, so all is put back.
class Screen {
 public:
  Screen() : has_keys_(tcgetattr(STDIN_FILENO, &before_) == 0) {
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
      std::signal(number, [](int) { interrupted = 1; });
    }
    std::signal(SIGWINCH, [](int) {});
    if (has_keys_) {
      termios raw = before_;
      raw.c_lflag &= ~(ICANON | ECHO);
      raw.c_cc[VSUSP] = _POSIX_VDISABLE;
      tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    std::fputs("\x1b[?1049h\x1b[?25l\x1b[?7l", stdout);
  }
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  ~Screen() {
    std::fputs("\x1b[?7h\x1b[?25h\x1b[?1049l", stdout);
    std::fflush(stdout);
    if (has_keys_) {
      tcsetattr(STDIN_FILENO, TCSANOW, &before_);
    }
  }

  int keys() const { return has_keys_ ? STDIN_FILENO : -1; }

 private:
  termios before_{};
  bool has_keys_;
};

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

  int log_descriptor() { return reader_ ? reader_->connection().descriptor() : -1; }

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
    winsize size{};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0) {
      size = {.ws_row = 24, .ws_col = 80};
    }
    std::vector<std::string> rows{fmt::format("Pleat   {} UTC   {}", format_time(wall_now(), "%T"), kKeys),
                                  ""};
    for (const std::string& line : status_) {
      for (const std::string& part : wrap(line, size.ws_col)) {
        rows.push_back(paint_status_line(part));
      }
    }
    rows.emplace_back();
    rows.resize(std::min<std::size_t>(rows.size(), size.ws_row));
    const auto room = static_cast<std::ptrdiff_t>(std::min(log_.size(), size.ws_row - rows.size()));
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
  const Screen screen;
  View view(address);
  for (MonoTime next; interrupted == 0;) {
    if (mono_now() >= next) {
      view.refresh();
      next = mono_now() + interval;
    }
    view.draw();
    std::array<pollfd, 2> sources{{{screen.keys(), POLLIN, 0}, {view.log_descriptor(), POLLIN, 0}}};
    poll(sources.data(), sources.size(), static_cast<int>(std::max(Duration(), next - mono_now()).count()));
    if (sources[1].revents != 0) {
      view.read_log();
    }
    if (sources[0].revents != 0) {
      char key = 0;
      if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q') {
        return;
      }
      view.press(key);
      next = {};
    }
  }
}

}  // namespace

int top_command(Arguments& arguments, const Target& target) {
  const std::chrono::seconds interval(arguments.integer_option("--interval", 1, 3600).value_or(1));
  arguments.finish();
  const control::DaemonAddress address = target.daemon();
  // Asked before the screen is taken, so that a first failure stays in view.
  std::string status = control::ask(address, "status");
  while (isatty(STDOUT_FILENO) == 0) {
    fmt::print("{}\n{}\n\n", format_iso(wall_now()), join(safe_lines(status), "\n"));
    std::fflush(stdout);
    std::this_thread::sleep_for(interval);
    status = control::ask(address, "status");
  }
  show(address, interval);
  return 0;
}

}  // namespace pleat
