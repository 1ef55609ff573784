#include "pleat/system/io/screen.h"

#include <array>
#include <csignal>
#include <cstdio>

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

namespace pleat::io {
namespace {

volatile std::sig_atomic_t interrupted = 0;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

}  // namespace

bool output_is_terminal() {
  return isatty(STDOUT_FILENO) == 1;
}

/// Absent if standard input is no terminal.
struct Screen::Before {
  termios modes;
};

Screen::Screen() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    std::signal(number, [](int) { interrupted = 1; });
  }
  std::signal(SIGWINCH, [](int) {});
  if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) {
    before_ = std::make_unique<Before>(Before{modes});
    modes.c_lflag &= ~(ICANON | ECHO);
    modes.c_cc[VSUSP] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  std::fputs("\x1b[?1049h\x1b[?25l\x1b[?7l", stdout);
}

Screen::~Screen() {
  std::fputs("\x1b[?7h\x1b[?25h\x1b[?1049l", stdout);
  std::fflush(stdout);
  if (before_) {
    tcsetattr(STDIN_FILENO, TCSANOW, &before_->modes);
  }
}

Screen::Size Screen::size() {
  winsize size{};
  const bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0;
  return known ? Size{size.ws_row, size.ws_col} : Size();
}

Screen::Input Screen::wait(const OsHandle* socket, MonoTime time) {
  std::array<pollfd, 2> sources{
      {{before_ ? STDIN_FILENO : -1, POLLIN}, {socket != nullptr ? socket->get() : -1, POLLIN}}};
  poll(sources.data(), sources.size(),
       interrupted != 0 ? 0 : static_cast<int>(std::max(Duration(), time - mono_now()).count()));
  Input input{.ended = interrupted != 0, .socket_is_ready = sources[1].revents != 0};
  if (sources[0].revents != 0 && read(STDIN_FILENO, &input.key.emplace(), 1) != 1) {
    input.ended = true;
  }
  return input;
}

}  // namespace pleat::io
