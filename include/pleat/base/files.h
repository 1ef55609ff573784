// Files that survive a power cut. Failures of the system throw SystemError. Every layer needs these, so they
// are declared here, and src/system/files implements them for the operating system.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "pleat/base/stream.h"

namespace pleat {

namespace fs = std::filesystem;

/// Owns an open file, pipe or socket. Only the system and host wings look inside it. Windows' handles have 32
/// significant bits, so they fit too.
class OsHandle {
 public:
  /// Windows has other calls for a socket than for the rest.
  enum class Kind { kKernel, kWinsock };

  OsHandle() = default;
  explicit OsHandle(int fd, Kind kind = Kind::kKernel) : fd_(fd), kind_(kind) {}
  OsHandle(OsHandle&& other) noexcept : fd_(other.release()), kind_(other.kind_) {}
  OsHandle& operator=(OsHandle&& other) noexcept;
  ~OsHandle();

  int get() const { return fd_; }
  Kind kind() const { return kind_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
  Kind kind_ = Kind::kKernel;
};

enum class Links { kFollow, kRefuse };

class InputFile : public Source {
 public:
  /// With Links::kRefuse, for folders that another program writes, only a regular file with one name is
  /// opened.
  explicit InputFile(fs::path path, Links links = Links::kFollow);

  std::size_t read(std::span<char> buffer) override;
  /// Leaves the position alone.
  std::size_t read_at(std::uint64_t offset, std::span<char> buffer) const;
  void seek(std::uint64_t offset);
  std::uint64_t size() const;
  bool is_executable() const;
  /// Its path now leads to another file.
  bool was_replaced() const;
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  OsHandle fd_;
};

/// Appends to a file, creating it if need be. Never follows a link. On Windows, a `mode` that lets nobody
/// else read keeps out other accounts and confined cores.
class OutputFile : public Sink {
 public:
  explicit OutputFile(fs::path path, int mode = 0644);

  void write(std::string_view bytes) override;
  /// Writes the part of `bytes`, which belong at `position`, that lies past the end. Others may do so at
  /// once.
  void extend(std::uint64_t position, std::string_view bytes);
  void truncate(std::uint64_t size);
  void sync();
  std::uint64_t size() const;
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  OsHandle fd_;
};

/// Appears whole and durable at commit(), or not at all. Its draft is PATH.tmp, so a path has one writer at a
/// time.
class AtomicFile : public Sink {
 public:
  explicit AtomicFile(fs::path path, int mode = 0644);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() override;

  void write(std::string_view bytes) override { draft_.write(bytes); }
  void commit();

 private:
  fs::path path_;
  OutputFile draft_;
  bool committed_ = false;
};

/// A new private folder, removed with its contents at the end of the scope.
class TemporaryDirectory {
 public:
  explicit TemporaryDirectory(const fs::path& parent = fs::temp_directory_path(),
                              std::string_view prefix = "pleat-");
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

std::string read_file(const fs::path& path, std::uint64_t limit = 16 << 20, Links links = Links::kFollow);
void write_file_atomically(const fs::path& path, std::string_view bytes, int mode = 0644);

/// Makes a folder and its parents, durably.
void make_directories(const fs::path& path);
void sync_directory(const fs::path& path);
/// Replaces any file that is there, and syncs nothing.
void rename_file(const fs::path& from, const fs::path& to);
void rename_durably(const fs::path& from, const fs::path& to);
/// Removes a file or a whole folder, even parts whose permissions were taken away. Absence is no error.
void remove_tree(const fs::path& path);

}  // namespace pleat
