// An exported file, which is never cut or overwritten. What is written where it has bytes already must be
// those bytes. So an export that was killed is continued, and a file that someone has changed is left alone.
#pragma once

#include <cstdint>
#include <optional>

#include "pleat/base/content.h"
#include "pleat/base/crypto/hash.h"
#include "pleat/base/error.h"

#include "export_folder.h"

namespace pleat::server {

class Altered : public Error {
 public:
  explicit Altered(const fs::path& file);
};

class GrowingFile : public Sink {
 public:
  /// It is made only when it first grows.
  explicit GrowingFile(fs::path path);

  /// Throws Altered.
  void write(std::string_view bytes) override;
  /// Of what has been written since the last one.
  Piece end_piece();

  /// The next `size` of the bytes that the file had, if it had so many.
  std::optional<Content> peek(std::uint64_t size) const;
  void skip(std::uint64_t size) { position_ += size; }
  /// Throws Altered if the file goes on.
  void require_end() const;
  void sync();

  std::uint64_t position() const { return position_; }
  bool has_grown() const { return output_.has_value(); }
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  Content before_;
  std::uint64_t position_ = 0;
  std::optional<OutputFile> output_;
  crypto::Sha256 hash_;
};

}  // namespace pleat::server
