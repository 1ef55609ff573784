#include "tracked_file.h"

namespace pleat::core {

bool still_holds(const fs::path& folder, const OutputMark& mark) {
  if (!fs::exists(folder / mark.name)) {
    return mark.length == 0;
  }
  crypto::Sha256 hash;
  std::uint64_t left = mark.length;
  FunctionSink beginning([&](std::string_view bytes) {
    bytes = bytes.substr(0, left);
    hash.write(bytes);
    left -= bytes.size();
  });
  InputFile file(folder / mark.name);
  copy_stream(file, beginning);
  return left == 0 && hash.digest() == mark.sha256;
}

TrackedFile::TrackedFile(const fs::path& path) : file_(path) {
  InputFile earlier(path);
  length_ = copy_stream(earlier, hash_);
}

void TrackedFile::write(std::string_view bytes) {
  file_.write(bytes);
  hash_.write(bytes);
  length_ += bytes.size();
  synced_ = false;
}

OutputMark TrackedFile::mark() {
  if (!synced_) {
    file_.sync();
    synced_ = true;
  }
  return {file_.path().filename().string(), length_, hash_.digest()};
}

}  // namespace pleat::core
