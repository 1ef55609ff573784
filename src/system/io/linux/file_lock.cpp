#include "pleat/system/io/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "pleat/base/error.h"

namespace pleat::io {
namespace {

OsHandle open_locked(const fs::path& path, int flags, int operation) {
  OsHandle fd(open(path.c_str(), flags | O_CLOEXEC, 0644));
  if (!fd || TEMP_FAILURE_RETRY(flock(fd.get(), operation)) != 0) {
    throw_errno("cannot lock {}", path.string());
  }
  return fd;
}

}  // namespace

FileLock FileLock::on_folder(const fs::path& folder, Kind kind) {
  return FileLock(open_locked(folder, O_RDONLY, kind == Kind::kShared ? LOCK_SH : LOCK_EX));
}

FileLock FileLock::on_file(const fs::path& file) {
  return FileLock(open_locked(file, O_RDWR | O_CREAT, LOCK_EX));
}

FileLock FileLock::on_byte(const fs::path& file, std::uint32_t offset) {
  OsHandle fd(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644));
  const struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
  if (!fd || TEMP_FAILURE_RETRY(fcntl(fd.get(), F_OFD_SETLKW, &range)) != 0) {
    throw_errno("cannot lock {}", file.string());
  }
  return FileLock(std::move(fd));
}

std::optional<FileLock> FileLock::try_folder(const fs::path& folder) {
  FileLock lock(OsHandle(open(folder.c_str(), O_RDONLY | O_CLOEXEC)));
  return lock.try_make_exclusive() ? std::optional(std::move(lock)) : std::nullopt;
}

bool FileLock::try_make_exclusive() {
  return flock(fd_.get(), LOCK_EX | LOCK_NB) == 0;
}

std::optional<FileLock> FileLock::try_acquire(const fs::path& path) {
  OsHandle fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644));
  if (!fd) {
    throw_errno("cannot open {}", path.string());
  }
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) {
      return std::nullopt;
    }
    throw_errno("cannot lock {}", path.string());
  }
  // The lock holds even if a full disk refuses the holder's name.
  const std::string pid = fmt::format("{:<10}\n", getpid());
  std::ignore = write(fd.get(), pid.data(), pid.size());
  return FileLock(std::move(fd));
}

}  // namespace pleat::io
