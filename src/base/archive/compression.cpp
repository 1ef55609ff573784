#include "pleat/base/archive/compression.h"

#include <algorithm>
#include <array>
#include <new>

#include <bzlib.h>
#include <zlib.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::archive {

/// One direction of one library.
class Codec {
 public:
  enum class Status { kMore, kEnd, kDamaged };

  virtual ~Codec() = default;
  /// Advances both spans past what was used. `last` tells a compressor that no input follows.
  virtual Status run(std::span<char>& input, std::span<char>& output, bool last) = 0;
};

namespace {

constexpr std::size_t kBlockBytes = 64 << 10;

enum class Direction { kCompress, kExpand };

struct Suffix {
  std::string_view text;
  Compression compression;
};

constexpr std::array<Suffix, 5> kSuffixes{{{".bz2", Compression::kBzip2},
                                           {".bzip2", Compression::kBzip2},
                                           {".gz", Compression::kGzip},
                                           {".gzip", Compression::kGzip},
                                           {".zlib", Compression::kGzip}}};

Suffix suffix_of(std::string_view name) {
  const auto* found = std::ranges::find_if(
      kSuffixes, [&](const Suffix& suffix) { return to_lower(name).ends_with(suffix.text); });
  return found != kSuffixes.end() ? *found : Suffix{"", Compression::kNone};
}

/// Both libraries describe their buffers with the same four members.
template <typename Stream, typename Call>
int run_stream(Stream& stream, std::span<char>& input, std::span<char>& output, Call call) {
  const auto offered = static_cast<unsigned>(std::min(input.size(), kBlockBytes));
  const auto room = static_cast<unsigned>(std::min(output.size(), kBlockBytes));
  stream.next_in = reinterpret_cast<decltype(stream.next_in)>(input.data());
  stream.avail_in = offered;
  stream.next_out = reinterpret_cast<decltype(stream.next_out)>(output.data());
  stream.avail_out = room;
  const int result = call();
  input = input.subspan(offered - stream.avail_in);
  output = output.subspan(room - stream.avail_out);
  return result;
}

class Bzip2 : public Codec {
 public:
  explicit Bzip2(Direction direction) : expands_(direction == Direction::kExpand) {
    if ((expands_ ? BZ2_bzDecompressInit(&stream_, 0, 0) : BZ2_bzCompressInit(&stream_, 9, 0, 0)) != BZ_OK) {
      throw std::bad_alloc();
    }
  }
  ~Bzip2() override { expands_ ? BZ2_bzDecompressEnd(&stream_) : BZ2_bzCompressEnd(&stream_); }

  Status run(std::span<char>& input, std::span<char>& output, bool last) override {
    const int result = run_stream(stream_, input, output, [&] {
      return expands_ ? BZ2_bzDecompress(&stream_) : BZ2_bzCompress(&stream_, last ? BZ_FINISH : BZ_RUN);
    });
    if (result == BZ_MEM_ERROR) {
      throw std::bad_alloc();
    }
    return result == BZ_STREAM_END ? Status::kEnd : result < 0 ? Status::kDamaged : Status::kMore;
  }

 private:
  bool expands_;
  bz_stream stream_{};
};

class Gzip : public Codec {
 public:
  explicit Gzip(Direction direction) : expands_(direction == Direction::kExpand) {
    constexpr int kWriteGzip = MAX_WBITS + 16;
    constexpr int kReadGzipOrZlib = MAX_WBITS + 32;
    if ((expands_ ? inflateInit2(&stream_, kReadGzipOrZlib)
                  : deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kWriteGzip, 8, 0)) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  ~Gzip() override { expands_ ? inflateEnd(&stream_) : deflateEnd(&stream_); }

  Status run(std::span<char>& input, std::span<char>& output, bool last) override {
    const int result = run_stream(stream_, input, output, [&] {
      return expands_ ? inflate(&stream_, Z_NO_FLUSH) : deflate(&stream_, last ? Z_FINISH : Z_NO_FLUSH);
    });
    if (result == Z_MEM_ERROR) {
      throw std::bad_alloc();
    }
    return result == Z_STREAM_END                    ? Status::kEnd
           : result == Z_OK || result == Z_BUF_ERROR ? Status::kMore
                                                     : Status::kDamaged;
  }

 private:
  bool expands_;
  z_stream stream_{};
};

std::unique_ptr<Codec> make_codec(Compression compression, Direction direction) {
  switch (compression) {
    case Compression::kBzip2:
      return std::make_unique<Bzip2>(direction);
    case Compression::kGzip:
      return std::make_unique<Gzip>(direction);
    case Compression::kNone:
      break;
  }
  return nullptr;
}

}  // namespace

Compression compression_of(std::string_view name) {
  return suffix_of(name).compression;
}

std::string_view without_compression_suffix(std::string_view name) {
  return name.substr(0, name.size() - suffix_of(name).text.size());
}

Decompressor::Decompressor(Source& input, Compression compression, std::string what, std::uint64_t limit)
    : input_(input),
      compression_(compression),
      what_(std::move(what)),
      limit_(limit),
      codec_(make_codec(compression, Direction::kExpand)) {}

Decompressor::~Decompressor() = default;

std::size_t Decompressor::read(std::span<char> buffer) {
  const std::size_t count = compression_ == Compression::kNone ? input_.read(buffer) : expand(buffer);
  produced_ += count;
  if (produced_ > limit_) {
    throw Error("{} expands to more than the limit of {}", what_, format_size(limit_));
  }
  return count;
}

std::size_t Decompressor::expand(std::span<char> buffer) {
  std::span<char> room = buffer;
  while (!room.empty() && room.size() == buffer.size()) {
    if (unread_.empty()) {
      unread_ = block_.room().first(input_.read(block_.room()));
    }
    const bool ended = unread_.empty();
    if (!codec_) {
      if (ended) {
        break;
      }
      codec_ = make_codec(compression_, Direction::kExpand);
    }
    const Codec::Status status = codec_->run(unread_, room, ended);
    if (status == Codec::Status::kDamaged) {
      throw Error("{} is damaged, or is not {} data", what_,
                  compression_ == Compression::kBzip2 ? "bzip2" : "gzip");
    }
    if (status == Codec::Status::kEnd) {
      codec_.reset();
    } else if (ended && room.size() == buffer.size()) {
      throw Error("{} is cut short", what_);
    }
  }
  return buffer.size() - room.size();
}

Compressor::Compressor(Sink& output, Compression compression)
    : output_(output), codec_(make_codec(compression, Direction::kCompress)), block_(kBlockBytes, '\0') {}

Compressor::~Compressor() = default;

void Compressor::write(std::string_view bytes) {
  if (!codec_) {
    output_.write(bytes);
    return;
  }
  // Neither library writes to its input, though neither says so.
  std::span<char> input(const_cast<char*>(bytes.data()), bytes.size());
  while (!input.empty()) {
    std::span<char> room(block_);
    if (codec_->run(input, room, false) != Codec::Status::kMore) {
      throw Error("cannot compress into a stream that has ended");
    }
    output_.write({block_.data(), block_.size() - room.size()});
  }
}

void Compressor::finish() {
  for (auto status = Codec::Status::kMore; codec_ && status == Codec::Status::kMore;) {
    std::span<char> nothing;
    std::span<char> room(block_);
    status = codec_->run(nothing, room, true);
    output_.write({block_.data(), block_.size() - room.size()});
  }
}

}  // namespace pleat::archive
