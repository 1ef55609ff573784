// Plays whatever the tests need inside Windows: the system's messages, a hook, a game, a reader, and a core
// that computes nothing.
#include <array>
#include <cstdio>
#include <vector>

#include "pleat/base/environment.h"
#include "pleat/base/text.h"
#include "pleat/system/io/this_process.h"
#include "pleat/system/windows/api.h"

namespace {

using namespace pleat;
using Words = std::vector<std::string>;

/// window CLASS prints its title, and window CLASS MESSAGE NUMBER sends it that.
int play_system(const Words& words) {
  HWND window = FindWindowA(words.at(1).c_str(), nullptr);
  if (window != nullptr && words.size() == 4) {
    SendMessageW(window, std::stoul(words[2]), std::stoul(words[3]), 0);
  } else if (std::array<wchar_t, 2048> title{}; window != nullptr) {
    GetWindowTextW(window, title.data(), title.size());
    fmt::print("{}", windows::narrow(title.data()));
  }
  return window != nullptr ? 0 : 1;
}

/// hook FILE ARGUMENT ...
int play_hook(const Words& words) {
  write_file_atomically(words.at(1),
                        variable("PLEAT_EVENT") + "\n" + join({words.begin() + 2, words.end()}, "\n"));
  return 0;
}

/// hold FILE SHARING keeps the file open, with those FILE_SHARE_ flags, until its input ends.
int play_reader(const Words& words) {
  if (CreateFileW(windows::widen(words.at(1)).c_str(), GENERIC_READ, std::stoul(words.at(2)), nullptr,
                  OPEN_EXISTING, 0, nullptr) == INVALID_HANDLE_VALUE) {
    return 1;
  }
  std::puts("held");
  std::fflush(stdout);
  return std::getchar();
}

/// Its unit is a word: echo returns it, hang never ends, crash does that, and inspect returns what it finds.
int play_core(const fs::path& folder) {
  const std::string unit = read_file(folder / "wudata_01.dat");
  OutputFile(folder / "logfile_01.txt").write("Playing " + unit + "\n");
  std::string result = unit;
  if (unit == "hang") {
    Sleep(INFINITE);
  } else if (unit == "crash") {
    TerminateProcess(GetCurrentProcess(), STATUS_ACCESS_VIOLATION);
  } else if (unit == "inspect") {
    BOOL in_job = FALSE;
    IsProcessInJob(GetCurrentProcess(), nullptr, &in_job);
    result = fmt::format("in_job={}\n", in_job);
    for (const auto& [name, value] : io::current_environment()) {
      result += fmt::format("{}={}\n", name, value);
    }
  }
  write_file_atomically(folder / "wuresults_01.dat", result);
  return 100;
}

}  // namespace

int main(int argc, char** argv) {
  const Words words(argv + 1, argv + argc);
  if (words.at(0) == "game") {
    return std::getchar();
  }
  return words[0] == "window" ? play_system(words)
         : words[0] == "hook" ? play_hook(words)
         : words[0] == "hold" ? play_reader(words)
         : words[0] == "-dir" ? play_core(words.at(1))
                              : 0;
}
