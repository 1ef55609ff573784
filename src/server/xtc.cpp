#include "xtc.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "pleat/base/big_endian.h"
#include "pleat/base/error.h"

namespace pleat::server {
namespace {

// A frame is big-endian words: the magic number, atoms, step, time, nine for the box, and atoms again. Up to
// nine atoms follow as floats. More are compressed: the precision, seven words for the coder, a count of
// bytes, and those bytes, padded to a word.
constexpr std::uint32_t kMagic = 1995;
constexpr std::size_t kWord = 4;
constexpr std::size_t kHeaderWords = 14;
constexpr std::size_t kStepWord = 2;
constexpr std::size_t kTimeWord = 3;
constexpr std::size_t kCoderWords = 9;
constexpr std::uint32_t kMostPlainAtoms = 9;

std::uint32_t word_at(std::string_view bytes, std::size_t index) {
  return read_big_endian(bytes, index * kWord);
}

void require_finite(std::string_view bytes, std::size_t first, std::size_t end, const std::string& what) {
  for (std::size_t index = first; index < end; ++index) {
    if (!std::isfinite(std::bit_cast<float>(word_at(bytes, index)))) {
      throw Error("{} holds a number that is not finite", what);
    }
  }
}

std::string read_exactly(Source& input, std::size_t size, const std::string& what) {
  std::string bytes(size, '\0');
  if (read_fully(input, bytes) != size) {
    throw Error("{} ends in the middle of a frame", what);
  }
  return bytes;
}

void copy_coordinates(Source& input, Sink& output, std::uint32_t atoms, const std::string& what) {
  const bool plain = atoms <= kMostPlainAtoms;
  const std::string words = read_exactly(input, (plain ? 3 * std::size_t{atoms} : kCoderWords) * kWord, what);
  require_finite(words, 0, plain ? words.size() / kWord : 1, what);
  output.write(words);
  if (plain) {
    return;
  }
  // Readers allot 1.2 words a coordinate for the compressed bytes, and some do not check.
  const std::uint64_t size = word_at(words, kCoderWords - 1);
  if (size == 0 || size > std::uint64_t{atoms} * 3 * kWord * 6 / 5) {
    throw Error("{} has a frame of {} bytes, which cannot be {} atoms", what, size, atoms);
  }
  for (std::uint64_t left = (size + kWord - 1) / kWord * kWord; left > 0;) {
    const std::string block = read_exactly(input, std::min<std::uint64_t>(left, 64 << 10), what);
    output.write(block);
    left -= block.size();
  }
}

}  // namespace

std::optional<XtcFrame> copy_xtc_frame(Source& input, Sink& output, std::int64_t step_offset,
                                       const std::string& what) {
  std::string header(1, '\0');
  if (input.read(header) == 0) {
    return std::nullopt;
  }
  header += read_exactly(input, kHeaderWords * kWord - 1, what);
  const XtcFrame frame{word_at(header, 1), word_at(header, kStepWord),
                       std::bit_cast<float>(word_at(header, kTimeWord))};
  if (word_at(header, 0) != kMagic || word_at(header, kHeaderWords - 1) != frame.atoms) {
    throw Error("{} holds something that is not an XTC frame", what);
  }
  require_finite(header, kTimeWord, kHeaderWords - 1, what);
  write_big_endian(header, kStepWord * kWord, frame.step + static_cast<std::uint32_t>(step_offset));
  output.write(header);
  copy_coordinates(input, output, frame.atoms, what);
  return frame;
}

}  // namespace pleat::server
