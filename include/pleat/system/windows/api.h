// For the system and host wings alone: Windows' calls, in Pleat's terms.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <winsock2.h>
// After winsock2.h, which it would otherwise replace with the older winsock.h.
#include <windows.h>

#include "pleat/base/clock.h"
#include "pleat/base/error.h"
#include "pleat/base/files.h"

namespace pleat::windows {

inline HANDLE raw(const OsHandle& handle) {
  return LongToHandle(handle.get());
}

inline SOCKET socket_of(const OsHandle& handle) {
  return static_cast<SOCKET>(handle.get());
}

/// Empty for either of the values with which calls fail.
inline OsHandle own(HANDLE handle) {
  return handle == nullptr ? OsHandle() : OsHandle(HandleToLong(handle));
}

inline OsHandle own(SOCKET socket) {
  return OsHandle(static_cast<int>(socket), OsHandle::Kind::kWinsock);
}

/// Zero stands for no limit.
inline DWORD patience_ms(Duration timeout) {
  return timeout == Duration() ? INFINITE : static_cast<DWORD>(timeout.count());
}

std::wstring widen(std::string_view text);
std::string narrow(std::wstring_view text);

/// One of Windows' or Winsock's codes, which SystemError::code() gives as an errno.
std::error_code to_error(DWORD code);

/// Throws a SystemError for the thread's last error.
template <typename... Args>
[[noreturn]] void throw_last_error(fmt::format_string<Args...> format, Args&&... args) {
  const DWORD code = GetLastError();
  throw SystemError(to_error(code), fmt::format(format, std::forward<Args>(args)...));
}

/// It stays set until it is reset.
OsHandle make_event();

/// As on Linux, others may write, rename and remove the file meanwhile. Empty if it cannot be opened.
OsHandle open_file(const fs::path& path, DWORD access, DWORD disposition, DWORD flags = 0,
                   SECURITY_ATTRIBUTES* security = nullptr);

}  // namespace pleat::windows
