#include "pleat/system/io/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::io {

std::optional<FileLock> FileLock::try_acquire(const fs::path& path) {
  UniqueFd fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644));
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

std::string FileLock::holder(const fs::path& path) {
  const std::optional<int> pid = parse_number<int>(trim(read_file(path)));
  return pid ? fmt::format("process {}", *pid) : "another process";
}

}  // namespace pleat::io
