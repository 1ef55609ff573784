// What the XTC and TRR formats share. Both are frames of big-endian 32-bit words.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "pleat/base/big_endian.h"
#include "pleat/base/error.h"
#include "pleat/base/stream.h"

#include "geometry.h"

namespace pleat::server {

struct Frame {
  std::uint32_t atoms = 0;
  std::uint32_t step = 0;
  float time_ps = 0;
  Box box{};
  bool has_forces = false;
};

/// Yields a frame's positions in turn, one for each atom. Throws if they are garbled.
using PositionReader = std::function<Vec3()>;

/// A frame's step is a signed word, so an export's steps start again from 0 at this one.
inline constexpr std::int64_t kStepWrap = std::int64_t{1} << 31;

class Words {
 public:
  static constexpr std::size_t kBytes = 4;

  /// Throws, naming `what`, unless there are `count` more. At the very end, Words::first() is empty instead.
  Words(Source& input, std::size_t count, const std::string& what) : bytes_(count * kBytes, '\0') {
    if (read_fully(input, bytes_) != bytes_.size()) {
      throw Error("{} ends in the middle of a frame", what);
    }
  }

  static Words first(Source& input, std::size_t count, const std::string& what) {
    Words words(input, 0, what);
    words.bytes_.resize(count * kBytes);
    words.bytes_.resize(read_fully(input, words.bytes_));
    if (!words.bytes_.empty() && words.bytes_.size() != count * kBytes) {
      throw Error("{} ends in the middle of a frame", what);
    }
    return words;
  }

  const std::string& bytes() const { return bytes_; }
  std::size_t size() const { return bytes_.size() / kBytes; }
  std::uint32_t operator[](std::size_t index) const { return read_big_endian(bytes_, index * kBytes); }
  float real(std::size_t index) const { return std::bit_cast<float>((*this)[index]); }
  Vec3 vector(std::size_t index) const { return {real(index), real(index + 1), real(index + 2)}; }
  Box box(std::size_t index) const { return {vector(index), vector(index + 3), vector(index + 6)}; }

  void require_finite(std::size_t first, std::size_t end, const std::string& what) const {
    for (std::size_t index = first; index < end; ++index) {
      if (!std::isfinite(real(index))) {
        throw Error("{} holds a number that is not finite", what);
      }
    }
  }

  /// Never changes its sign.
  void add_to_step(std::size_t index, std::int64_t offset) {
    constexpr auto kSign = static_cast<std::uint32_t>(kStepWrap);
    const std::uint32_t step = (*this)[index];
    write_big_endian(bytes_, index * kBytes,
                     (step & kSign) | ((step + static_cast<std::uint32_t>(offset)) & ~kSign));
  }

 private:
  std::string bytes_;
};

/// Builds a frame.
class WordWriter {
 public:
  void add(std::uint32_t word) {
    bytes.resize(bytes.size() + Words::kBytes);
    write_big_endian(bytes, bytes.size() - Words::kBytes, word);
  }
  void add_real(double number) { add(std::bit_cast<std::uint32_t>(static_cast<float>(number))); }
  void add_vectors(std::span<const Vec3> vectors) {
    for (const Vec3& vector : vectors) {
      for (const double component : vector) {
        add_real(component);
      }
    }
  }

  std::string bytes;
};

/// Words that are read, checked or copied at a time.
inline constexpr std::uint64_t kWordsAtOnce = 3 * 4096;

}  // namespace pleat::server
