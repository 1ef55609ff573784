// Bytes of a known size that can be read more than once: a text, a file or a part of either.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "pleat/base/files.h"

namespace pleat {

/// Cheap to copy, and safe to read from several threads.
class Content {
 public:
  Content() = default;
  explicit Content(std::string text);
  /// As long as the file is now. It stays open, so it may be renamed or removed.
  explicit Content(InputFile file);

  std::uint64_t size() const { return size_; }
  /// Throws unless the part lies inside.
  Content part(std::uint64_t offset, std::uint64_t size) const;

 private:
  friend class ContentReader;

  std::shared_ptr<const std::string> text_;
  std::shared_ptr<const InputFile> file_;
  std::uint64_t offset_ = 0;
  std::uint64_t size_ = 0;
};

class ContentReader : public Source {
 public:
  explicit ContentReader(Content content) : rest_(std::move(content)) {}
  std::size_t read(std::span<char> buffer) override;

 private:
  Content rest_;
};

/// Collects bytes in memory while they are few, and then in a file without a name in `folder`.
class ContentWriter : public Sink {
 public:
  static constexpr std::size_t kMostInMemory = 256 << 10;

  explicit ContentWriter(fs::path folder) : folder_(std::move(folder)) {}
  void write(std::string_view bytes) override;
  /// Call it once.
  Content finish();

 private:
  fs::path folder_;
  std::string text_;
  std::optional<OutputFile> output_;
  std::optional<InputFile> input_;
};

}  // namespace pleat
