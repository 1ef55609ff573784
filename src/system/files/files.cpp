// What is the same on every system.
#include "pleat/base/files.h"

namespace pleat {
namespace {

fs::path fresh_draft_path(fs::path path) {
  path += ".tmp";
  remove_tree(path);
  return path;
}

}  // namespace

OsHandle& OsHandle::operator=(OsHandle&& other) noexcept {
  const OsHandle old(std::exchange(fd_, other.release()), std::exchange(kind_, other.kind_));
  return *this;
}

AtomicFile::AtomicFile(fs::path path, int mode)
    : path_(std::move(path)), draft_(fresh_draft_path(path_), mode) {}

AtomicFile::~AtomicFile() {
  if (!committed_) {
    std::error_code ignored;
    fs::remove(draft_.path(), ignored);
  }
}

void AtomicFile::commit() {
  draft_.sync();
  rename_durably(draft_.path(), path_);
  committed_ = true;
}

std::string read_file(const fs::path& path, std::uint64_t limit, Links links) {
  InputFile file(path, links);
  return read_all(file, limit, path.string());
}

void write_file_atomically(const fs::path& path, std::string_view bytes, int mode) {
  AtomicFile file(path, mode);
  file.write(bytes);
  file.commit();
}

}  // namespace pleat
