#include "pleat/base/content.h"

#include <algorithm>
#include <cerrno>

#include "pleat/base/error.h"

namespace pleat {

Content::Content(std::string text)
    : text_(std::make_shared<const std::string>(std::move(text))), size_(text_->size()) {}

Content::Content(InputFile file)
    : file_(std::make_shared<const InputFile>(std::move(file))), size_(file_->size()) {}

Content Content::part(std::uint64_t offset, std::uint64_t size) const {
  if (offset > size_ || size > size_ - offset) {
    throw Error("{} bytes at offset {} are asked for, but there are only {}", size, offset, size_);
  }
  Content part = *this;
  part.offset_ += offset;
  part.size_ = size;
  return part;
}

std::size_t ContentReader::read(std::span<char> buffer) {
  buffer = buffer.first(std::min<std::uint64_t>(buffer.size(), rest_.size_));
  if (buffer.empty()) {
    return 0;
  }
  const std::size_t count = rest_.file_ ? rest_.file_->read_at(rest_.offset_, buffer)
                                        : rest_.text_->copy(buffer.data(), buffer.size(), rest_.offset_);
  if (count == 0) {
    throw SystemError(EIO, rest_.file_->path().string() + " became shorter while it was being read");
  }
  rest_.offset_ += count;
  rest_.size_ -= count;
  return count;
}

void ContentWriter::write(std::string_view bytes) {
  if (!output_ && text_.size() + bytes.size() > kMostInMemory) {
    make_directories(folder_);
    const TemporaryDirectory brief(folder_, "");
    output_.emplace(brief.path() / "content");
    input_.emplace(output_->path());
    output_->write(std::exchange(text_, {}));
  }
  if (output_) {
    output_->write(bytes);
  } else {
    text_ += bytes;
  }
}

Content ContentWriter::finish() {
  return input_ ? Content(*std::move(input_)) : Content(std::move(text_));
}

}  // namespace pleat
