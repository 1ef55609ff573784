#include "pleat/base/files.h"

#include <algorithm>
#include <random>
#include <thread>

#include "pleat/system/windows/security.h"

namespace pleat {
namespace {

using namespace std::chrono_literals;
using windows::open_file;
using windows::raw;
using windows::throw_last_error;

constexpr std::size_t kMostBytesPerCall = 1 << 30;
constexpr int kOthersMayRead = 0044;

BY_HANDLE_FILE_INFORMATION status_of(const OsHandle& file, const fs::path& path) {
  BY_HANDLE_FILE_INFORMATION status{};
  if (GetFileInformationByHandle(raw(file), &status) == 0) {
    throw_last_error("cannot examine {}", path.string());
  }
  return status;
}

std::uint64_t size_of(const OsHandle& file, const fs::path& path) {
  const BY_HANDLE_FILE_INFORMATION status = status_of(file, path);
  return std::uint64_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow;
}

void require_plain(const OsHandle& file, const fs::path& path, DWORD most_names) {
  const BY_HANDLE_FILE_INFORMATION status = status_of(file, path);
  if ((status.dwFileAttributes & (FILE_ATTRIBUTE_REPARSE_POINT | FILE_ATTRIBUTE_DIRECTORY)) != 0 ||
      status.nNumberOfLinks > most_names) {
    throw Error("{} is a link or a special file, not a plain file", path.string());
  }
}

std::size_t read_from(const OsHandle& file, const fs::path& path, std::span<char> buffer, OVERLAPPED* place) {
  DWORD count = 0;
  if (ReadFile(raw(file), buffer.data(), std::min(buffer.size(), kMostBytesPerCall), &count, place) == 0 &&
      GetLastError() != ERROR_HANDLE_EOF && GetLastError() != ERROR_BROKEN_PIPE) {
    throw_last_error("cannot read {}", path.string());
  }
  return count;
}

OVERLAPPED place_at(std::uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = offset >> 32;
  return place;
}

/// A virus scanner, an indexer or a program that has just ended holds a file for a moment, and meanwhile
/// Windows lets nobody replace or remove it, and perhaps not open it. The last error is the last call's.
template <typename Call>
bool with_patience(Call call, std::initializer_list<DWORD> passing = {
                                  ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_DIR_NOT_EMPTY}) {
  for (Duration pause = 1ms;; pause *= 2) {
    if (call() != 0) {
      return true;
    }
    if (pause > 2s || std::ranges::count(passing, GetLastError()) == 0) {
      return false;
    }
    std::this_thread::sleep_for(pause);
  }
}

template <typename... Arguments>
OsHandle open_patiently(const Arguments&... arguments) {
  OsHandle file;
  with_patience([&] { return static_cast<bool>(file = open_file(arguments...)); }, {ERROR_SHARING_VIOLATION});
  return file;
}

bool is_absence(DWORD code) {
  return code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND;
}

}  // namespace

bool SystemError::disk_full() const {
  return code_ == ENOSPC;
}

OsHandle::~OsHandle() {
  // The caller may be about to report why something else failed.
  const DWORD last_error = GetLastError();
  if (fd_ >= 0) {
    kind_ == Kind::kWinsock ? closesocket(fd_) : CloseHandle(raw(*this));
  }
  SetLastError(last_error);
}

InputFile::InputFile(fs::path path, Links links)
    : path_(std::move(path)),
      fd_(open_patiently(
          path_, GENERIC_READ, OPEN_EXISTING,
          links == Links::kRefuse ? FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_BACKUP_SEMANTICS : 0)) {
  if (!fd_) {
    throw_last_error("cannot open {}", path_.string());
  }
  if (links == Links::kRefuse) {
    require_plain(fd_, path_, 1);
  }
}

std::size_t InputFile::read(std::span<char> buffer) {
  return read_from(fd_, path_, buffer, nullptr);
}

std::size_t InputFile::read_at(std::uint64_t offset, std::span<char> buffer) const {
  // Any read moves the position.
  LARGE_INTEGER before{};
  SetFilePointerEx(raw(fd_), {}, &before, FILE_CURRENT);
  OVERLAPPED place = place_at(offset);
  const std::size_t count = read_from(fd_, path_, buffer, &place);
  SetFilePointerEx(raw(fd_), before, nullptr, FILE_BEGIN);
  return count;
}

void InputFile::seek(std::uint64_t offset) {
  if (SetFilePointerEx(raw(fd_), {.QuadPart = static_cast<LONGLONG>(offset)}, nullptr, FILE_BEGIN) == 0) {
    throw_last_error("cannot seek in {}", path_.string());
  }
}

std::uint64_t InputFile::size() const {
  return size_of(fd_, path_);
}

bool InputFile::is_executable() const {
  return path_.extension() == ".exe";
}

bool InputFile::was_replaced() const {
  const auto identity = [&](const OsHandle& file) {
    const BY_HANDLE_FILE_INFORMATION status = status_of(file, path_);
    return std::tuple(status.dwVolumeSerialNumber, status.nFileIndexHigh, status.nFileIndexLow);
  };
  const OsHandle named = open_file(path_, FILE_READ_ATTRIBUTES, OPEN_EXISTING);
  return named && identity(named) != identity(fd_);
}

OutputFile::OutputFile(fs::path path, int mode)
    : path_(std::move(path)),
      fd_(open_patiently(
          path_, GENERIC_WRITE | FILE_READ_ATTRIBUTES, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT,
          (mode & kOthersMayRead) == 0 ? windows::Security::for_owner_alone().attributes() : nullptr)) {
  if (!fd_) {
    throw_last_error("cannot open {} for writing", path_.string());
  }
  require_plain(fd_, path_, MAXDWORD);
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    OVERLAPPED end = place_at(UINT64_MAX);
    DWORD count = 0;
    if (WriteFile(raw(fd_), bytes.data(), std::min(bytes.size(), kMostBytesPerCall), &count, &end) == 0) {
      throw_last_error("cannot write {}", path_.string());
    }
    bytes.remove_prefix(count);
  }
}

void OutputFile::truncate(std::uint64_t size) {
  FILE_END_OF_FILE_INFO end{{.QuadPart = static_cast<LONGLONG>(size)}};
  if (SetFileInformationByHandle(raw(fd_), FileEndOfFileInfo, &end, sizeof end) == 0) {
    throw_last_error("cannot truncate {}", path_.string());
  }
}

void OutputFile::sync() {
  if (FlushFileBuffers(raw(fd_)) == 0) {
    throw_last_error("cannot sync {}", path_.string());
  }
}

std::uint64_t OutputFile::size() const {
  return size_of(fd_, path_);
}

TemporaryDirectory::TemporaryDirectory(const fs::path& parent, std::string_view prefix) {
  std::random_device entropy;
  path_ = fs::absolute(parent / fmt::format("{}{:08x}{:08x}", prefix, entropy(), entropy()));
  if (CreateDirectoryW(path_.c_str(), nullptr) == 0) {
    throw_last_error("cannot make a folder in {}", parent.string());
  }
}

TemporaryDirectory::~TemporaryDirectory() {
  try {
    remove_tree(path_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is only litter.
  }
}

void make_directories(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    return;
  }
  if (path.has_parent_path() && path.has_relative_path()) {
    make_directories(path.parent_path());
  }
  if (CreateDirectoryW(path.c_str(), nullptr) == 0) {
    const DWORD code = GetLastError();
    if (!fs::is_directory(path, ignored)) {
      throw SystemError(windows::to_error(code), "cannot make the folder " + path.string());
    }
  }
  sync_directory(path / "..");
}

/// Where a folder cannot be flushed, NTFS's journal still keeps the changes in order.
void sync_directory(const fs::path& path) {
  if (const OsHandle folder = open_file(path, GENERIC_WRITE, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS)) {
    FlushFileBuffers(raw(folder));
  }
}

void rename_file(const fs::path& from, const fs::path& to) {
  if (!with_patience([&] {
        return MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH);
      })) {
    throw_last_error("cannot rename {} to {}", from.string(), to.string());
  }
}

void rename_durably(const fs::path& from, const fs::path& to) {
  rename_file(from, to);
  sync_directory(to / "..");
}

/// The C++ library would follow a junction, which a core can make, and empty the folder that it leads to.
void remove_tree(const fs::path& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES && is_absence(GetLastError())) {
    return;
  }
  const bool is_folder = (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  if (is_folder && (attributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0) {
    std::error_code ignored;
    for (const fs::path& entry : std::vector<fs::path>(fs::directory_iterator(path, ignored), {})) {
      remove_tree(entry);
    }
  }
  if ((attributes & FILE_ATTRIBUTE_READONLY) != 0) {
    SetFileAttributesW(path.c_str(), FILE_ATTRIBUTE_NORMAL);
  }
  if (!with_patience(
          [&] { return is_folder ? RemoveDirectoryW(path.c_str()) : DeleteFileW(path.c_str()); }) &&
      !is_absence(GetLastError())) {
    throw_last_error("cannot remove {}", path.string());
  }
}

}  // namespace pleat
