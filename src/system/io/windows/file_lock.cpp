// The other kinds of lock are the server's, which does not run here.
#include "pleat/system/io/file_lock.h"

#include "pleat/system/windows/api.h"

namespace pleat::io {

std::optional<FileLock> FileLock::try_acquire(const fs::path& path) {
  OsHandle file =
      windows::open_file(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT);
  if (!file) {
    windows::throw_last_error("cannot open {}", path.string());
  }
  // Nobody else can read a locked byte, so it lies far beyond the holder's name.
  OVERLAPPED place{};
  place.OffsetHigh = 1;
  if (LockFileEx(windows::raw(file), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &place) ==
      0) {
    if (GetLastError() == ERROR_LOCK_VIOLATION) {
      return std::nullopt;
    }
    windows::throw_last_error("cannot lock {}", path.string());
  }
  // The lock holds even if a full disk refuses the holder's name.
  const std::string pid = fmt::format("{:<10}\n", GetCurrentProcessId());
  DWORD written = 0;
  WriteFile(windows::raw(file), pid.data(), pid.size(), &written, nullptr);
  return FileLock(std::move(file));
}

}  // namespace pleat::io
