// What each of Pleat's programs does before main().
#include <cstdlib>

#include "pleat/system/windows/api.h"

/// MinGW would expand * and ? in the arguments.
extern "C" {
int _dowildcard = 0;  // NOLINT: the C library names it.
}

namespace {

/// The console outlives the program, so it gets its settings back.
class Start {
 public:
  Start() {
    // Nobody may be there to close a dialog. Children inherit this, and so the loader shows none for them.
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    // No library comes from the working folder, in which a core may have left one.
    SetDllDirectoryW(L"");
    WSADATA unused;
    WSAStartup(MAKEWORD(2, 2), &unused);
    SetConsoleOutputCP(CP_UTF8);
    if (GetConsoleMode(output_, &mode_) != 0) {
      SetConsoleMode(output_, mode_ | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
  }
  Start(const Start&) = delete;
  Start& operator=(const Start&) = delete;

  ~Start() {
    std::fflush(nullptr);
    SetConsoleOutputCP(code_page_);
    SetConsoleMode(output_, mode_);
  }

 private:
  HANDLE output_ = GetStdHandle(STD_OUTPUT_HANDLE);
  UINT code_page_ = GetConsoleOutputCP();
  DWORD mode_ = 0;
};

const Start kStart;

}  // namespace
