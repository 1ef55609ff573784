#include "pleat/base/files.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pleat/base/error.h"

namespace pleat {
namespace {

struct stat status_of(const OsHandle& fd, const fs::path& path) {
  struct stat status {};
  if (fstat(fd.get(), &status) != 0) {
    throw_errno("cannot examine {}", path.string());
  }
  return status;
}

void restore_permissions(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(fs::symlink_status(path, ignored))) {
    fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, ignored);
    for (const fs::directory_entry& entry : fs::directory_iterator(path, ignored)) {
      restore_permissions(entry.path());
    }
  }
}

}  // namespace

bool SystemError::disk_full() const {
  return code_ == ENOSPC || code_ == EDQUOT;
}

OsHandle::~OsHandle() {
  if (fd_ >= 0) {
    close(fd_);
  }
}

InputFile::InputFile(fs::path path, Links links) : path_(std::move(path)) {
  const bool wary = links == Links::kRefuse;
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  fd_ = OsHandle(open(path_.c_str(), O_RDONLY | O_CLOEXEC | (wary ? O_NOFOLLOW | O_NONBLOCK : 0)));
  if (!fd_ && !(wary && errno == ELOOP)) {
    throw_errno("cannot open {}", path_.string());
  }
  if (wary) {
    struct stat status {};
    if (fd_) {
      status = status_of(fd_, path_);
    }
    if (!S_ISREG(status.st_mode) || status.st_nlink > 1) {
      throw Error("{} is a link or a special file, not a plain file", path_.string());
    }
  }
}

std::size_t InputFile::read(std::span<char> buffer) {
  const ssize_t count = TEMP_FAILURE_RETRY(::read(fd_.get(), buffer.data(), buffer.size()));
  if (count < 0) {
    throw_errno("cannot read {}", path_.string());
  }
  return count;
}

std::size_t InputFile::read_at(std::uint64_t offset, std::span<char> buffer) const {
  const ssize_t count =
      TEMP_FAILURE_RETRY(pread(fd_.get(), buffer.data(), buffer.size(), static_cast<off_t>(offset)));
  if (count < 0) {
    throw_errno("cannot read {}", path_.string());
  }
  return count;
}

void InputFile::seek(std::uint64_t offset) {
  if (lseek(fd_.get(), static_cast<off_t>(offset), SEEK_SET) < 0) {
    throw_errno("cannot seek in {}", path_.string());
  }
}

std::uint64_t InputFile::size() const {
  return status_of(fd_, path_).st_size;
}

bool InputFile::is_executable() const {
  return (status_of(fd_, path_).st_mode & S_IXUSR) != 0;
}

bool InputFile::was_replaced() const {
  const struct stat held = status_of(fd_, path_);
  struct stat named {};
  return stat(path_.c_str(), &named) == 0 && (held.st_ino != named.st_ino || held.st_dev != named.st_dev);
}

OutputFile::OutputFile(fs::path path, int mode)
    : path_(std::move(path)),
      fd_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, mode)) {
  if (!fd_) {
    throw_errno("cannot open {} for writing", path_.string());
  }
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd_.get(), bytes.data(), bytes.size()));
    if (count < 0) {
      throw_errno("cannot write {}", path_.string());
    }
    bytes.remove_prefix(count);
  }
}

void OutputFile::extend(std::uint64_t position, std::string_view bytes) {
  if (TEMP_FAILURE_RETRY(flock(fd_.get(), LOCK_EX)) != 0) {
    throw_errno("cannot lock {}", path_.string());
  }
  write(bytes.substr(std::min<std::uint64_t>(size() - position, bytes.size())));
  flock(fd_.get(), LOCK_UN);
}

void OutputFile::truncate(std::uint64_t size) {
  if (ftruncate(fd_.get(), static_cast<off_t>(size)) != 0) {
    throw_errno("cannot truncate {}", path_.string());
  }
}

void OutputFile::sync() {
  if (fsync(fd_.get()) != 0) {
    throw_errno("cannot sync {}", path_.string());
  }
}

std::uint64_t OutputFile::size() const {
  return status_of(fd_, path_).st_size;
}

TemporaryDirectory::TemporaryDirectory(const fs::path& parent, std::string_view prefix) {
  std::string pattern = fs::absolute(parent / prefix).string() + "XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    throw_errno("cannot make a folder in {}", parent.string());
  }
  path_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void make_directories(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    return;
  }
  if (path.has_parent_path()) {
    make_directories(path.parent_path());
  }
  if (mkdir(path.c_str(), 0755) != 0) {
    const int code = errno;
    if (!fs::is_directory(path, ignored)) {
      throw SystemError(code, "cannot make the folder " + path.string());
    }
  }
  sync_directory(path.has_parent_path() ? path.parent_path() : ".");
}

void sync_directory(const fs::path& path) {
  const OsHandle fd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some network file systems cannot sync a folder, and say EINVAL.
  if (!fd || (fsync(fd.get()) != 0 && errno != EINVAL)) {
    throw_errno("cannot sync the folder {}", path.string());
  }
}

void rename_file(const fs::path& from, const fs::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) {
    throw_errno("cannot rename {} to {}", from.string(), to.string());
  }
}

void rename_durably(const fs::path& from, const fs::path& to) {
  rename_file(from, to);
  sync_directory(to.has_parent_path() ? to.parent_path() : ".");
}

void remove_tree(const fs::path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (error) {
    restore_permissions(path);
    fs::remove_all(path, error);
  }
  if (error) {
    throw SystemError(error.value(), "cannot remove " + path.string());
  }
}

}  // namespace pleat
