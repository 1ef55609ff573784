#include "growing_file.h"

#include <algorithm>

#include "pleat/base/encoding.h"

namespace pleat::server {

Altered::Altered(const fs::path& file)
    : Error(
          "{} has been changed since it was exported, or was exported wrongly, so nothing is added to it. "
          "Move it away and export again, which writes it afresh",
          file.string()) {}

GrowingFile::GrowingFile(fs::path path)
    : path_(std::move(path)), before_(fs::exists(path_) ? Content(InputFile(path_)) : Content()) {}

void GrowingFile::write(std::string_view bytes) {
  hash_.write(bytes);
  if (position_ < before_.size()) {
    std::string present(std::min<std::uint64_t>(bytes.size(), before_.size() - position_), '\0');
    ContentReader reader(before_.part(position_, present.size()));
    if (read_fully(reader, present) != present.size() || !bytes.starts_with(present)) {
      throw Altered(path_);
    }
    position_ += present.size();
    bytes.remove_prefix(present.size());
  }
  if (!bytes.empty()) {
    if (!output_) {
      output_.emplace(path_);
    }
    output_->write(bytes);
    position_ += bytes.size();
  }
}

Piece GrowingFile::end_piece() {
  return {position_, to_hex(std::exchange(hash_, {}).digest())};
}

std::optional<Content> GrowingFile::peek(std::uint64_t size) const {
  if (size == 0) {
    return Content();
  }
  return position_ <= before_.size() && size <= before_.size() - position_
             ? std::optional(before_.part(position_, size))
             : std::nullopt;
}

void GrowingFile::require_end() const {
  if (position_ < before_.size()) {
    throw Altered(path_);
  }
}

void GrowingFile::sync() {
  if (output_) {
    output_->sync();
  }
}

}  // namespace pleat::server
