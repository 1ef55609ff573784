// bzip2 and gzip as streams.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "pleat/base/limits.h"
#include "pleat/base/stream.h"

namespace pleat::archive {

enum class Compression { kNone, kBzip2, kGzip };

/// By the name's suffix: .bz2, .bzip2, .gz, .gzip or .zlib.
Compression compression_of(std::string_view name);
/// The name without that suffix.
std::string_view without_compression_suffix(std::string_view name);

class Codec;

/// Accepts concatenated streams. Throws, naming `what`, on damaged or cut input and past `limit` bytes of
/// output.
class Decompressor : public Source {
 public:
  Decompressor(Source& input, Compression compression, std::string what,
               std::uint64_t limit = limits::kUnpackedBytes);
  ~Decompressor() override;
  std::size_t read(std::span<char> buffer) override;

 private:
  std::size_t expand(std::span<char> buffer);

  Source& input_;
  Compression compression_;
  std::string what_;
  std::uint64_t limit_;
  std::uint64_t produced_ = 0;
  /// Null between two streams.
  std::unique_ptr<Codec> codec_;
  Block block_;
  std::span<char> unread_;
};

class Compressor : public Sink {
 public:
  Compressor(Sink& output, Compression compression);
  ~Compressor() override;
  void write(std::string_view bytes) override;
  /// Ends the stream. Call it once.
  void finish();

 private:
  Sink& output_;
  std::unique_ptr<Codec> codec_;
  std::string block_;
};

}  // namespace pleat::archive
