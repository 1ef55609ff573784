#include "pleat/system/io/screen.h"

#include <cstdio>

#include "transfer.h"

namespace pleat::io {
namespace {

/// A pipe cannot be waited for without reading it.
constexpr DWORD kLookMs = 50;
constexpr char kControlC = 3;

bool has_bytes_or_ended(const OsHandle& socket) {
  if (is_socket(socket)) {
    WSAPOLLFD source{windows::socket_of(socket), POLLRDNORM};
    return WSAPoll(&source, 1, 0) != 0;
  }
  DWORD count = 0;
  return PeekNamedPipe(windows::raw(socket), nullptr, 0, nullptr, &count, nullptr) == 0 || count > 0;
}

/// Waits a moment for one thing to happen. False if nothing has.
bool take_event(Screen::Input& input) {
  HANDLE keyboard = GetStdHandle(STD_INPUT_HANDLE);
  if (WaitForSingleObject(keyboard, kLookMs) != WAIT_OBJECT_0) {
    return false;
  }
  INPUT_RECORD record{};
  DWORD count = 0;
  input.ended = ReadConsoleInputA(keyboard, &record, 1, &count) == 0;
  if (record.EventType == KEY_EVENT && record.Event.KeyEvent.bKeyDown != 0) {
    input.key = record.Event.KeyEvent.uChar.AsciiChar;
    input.ended = input.key == kControlC;
  }
  return input.ended || input.key || record.EventType == WINDOW_BUFFER_SIZE_EVENT;
}

}  // namespace

bool output_is_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_OUTPUT_HANDLE), &mode) != 0;
}

/// Absent if standard input is no console.
struct Screen::Before {
  DWORD mode;
};

Screen::Screen() {
  if (DWORD mode = 0; GetConsoleMode(GetStdHandle(STD_INPUT_HANDLE), &mode) != 0) {
    before_ = std::make_unique<Before>(Before{mode});
    SetConsoleMode(GetStdHandle(STD_INPUT_HANDLE), ENABLE_WINDOW_INPUT);
  }
  std::fputs("\x1b[?1049h\x1b[?25l\x1b[?7l", stdout);
}

Screen::~Screen() {
  std::fputs("\x1b[?7h\x1b[?25h\x1b[?1049l", stdout);
  std::fflush(stdout);
  if (before_) {
    SetConsoleMode(GetStdHandle(STD_INPUT_HANDLE), before_->mode);
  }
}

Screen::Size Screen::size() {
  CONSOLE_SCREEN_BUFFER_INFO buffer{};
  if (GetConsoleScreenBufferInfo(GetStdHandle(STD_OUTPUT_HANDLE), &buffer) == 0) {
    return {};
  }
  const SMALL_RECT& window = buffer.srWindow;
  return {static_cast<std::size_t>(window.Bottom - window.Top + 1),
          static_cast<std::size_t>(window.Right - window.Left + 1)};
}

Screen::Input Screen::wait(const OsHandle* socket, MonoTime time) {
  Input input;
  while (mono_now() < time) {
    input.socket_is_ready = socket != nullptr && has_bytes_or_ended(*socket);
    if (input.socket_is_ready || (before_ ? take_event(input) : SleepEx(kLookMs, FALSE) != 0)) {
      break;
    }
  }
  return input;
}

}  // namespace pleat::io
