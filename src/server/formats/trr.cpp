// A frame begins with the magic number, the format's name, the sizes in bytes of ten blocks, the atoms, the
// step, a count of energies, the time and lambda. The blocks that are not empty follow.
#include "trr.h"

namespace pleat::server {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kTrrBeginning = "\0\0\x07\xc9\0\0\0\x0d\0\0\0\x0cGMX_trn_file"sv;
constexpr std::size_t kFirstSizeWord = 6;
constexpr std::size_t kTrrAtomsWord = 16;
constexpr std::size_t kTrrStepWord = 17;
constexpr std::size_t kTrrTimeWord = 19;
constexpr std::size_t kTrrBoxWord = 21;
/// With the box.
constexpr std::size_t kTrrHeaderWords = 30;

bool has_usual_blocks(const Words& header, const Frame& frame) {
  const std::uint64_t vectors = std::uint64_t{frame.atoms} * 3 * Words::kBytes;
  const std::array<std::uint64_t, 10> sizes{0, 0, 9 * Words::kBytes, 0,       0,
                                            0, 0, vectors,           vectors, frame.has_forces ? vectors : 0};
  for (std::size_t block = 0; block < sizes.size(); ++block) {
    if (header[kFirstSizeWord + block] != sizes[block]) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Frame> copy_trr_frame(Source& input, Sink& output, std::int64_t step_offset,
                                    const std::string& what) {
  Words header = Words::first(input, kTrrHeaderWords, what);
  if (header.size() == 0) {
    return std::nullopt;
  }
  const Frame frame{header[kTrrAtomsWord], header[kTrrStepWord], header.real(kTrrTimeWord),
                    header.box(kTrrBoxWord), header[kTrrAtomsWord - 1] != 0};
  if (!header.bytes().starts_with(kTrrBeginning) || !has_usual_blocks(header, frame)) {
    throw Error("{} holds something that is not a TRR frame with positions and velocities", what);
  }
  header.require_finite(kTrrTimeWord, kTrrHeaderWords, what);
  header.add_to_step(kTrrStepWord, step_offset);
  output.write(header.bytes());
  for (std::uint64_t left = std::uint64_t{frame.atoms} * (frame.has_forces ? 9 : 6); left > 0;) {
    const Words block(input, std::min(left, kWordsAtOnce), what);
    block.require_finite(0, block.size(), what);
    output.write(block.bytes());
    left -= block.size();
  }
  return frame;
}

PositionReader trr_positions(const Content& frame, const std::string& what) {
  ContentReader input(frame);
  const Words header(input, kTrrHeaderWords, what);
  std::uint64_t left = frame.size() / Words::kBytes - header.size();
  return [input, left, what, block = Words(input, 0, what), word = std::size_t{0}]() mutable {
    if (word == block.size()) {
      block = Words(input, std::min(left, kWordsAtOnce), what);
      left -= block.size();
      word = 0;
    }
    return block.vector(std::exchange(word, word + 3));
  };
}

std::string encode_trr_frame(const Frame& head, const std::array<std::span<const Vec3>, 3>& lists) {
  WordWriter frame{std::string(kTrrBeginning)};
  for (const std::size_t words : {0, 0, 9, 0, 0, 0, 0}) {
    frame.add(static_cast<std::uint32_t>(words * Words::kBytes));
  }
  for (const std::span<const Vec3> list : lists) {
    frame.add(static_cast<std::uint32_t>(list.size() * 3 * Words::kBytes));
  }
  frame.add(static_cast<std::uint32_t>(lists.front().size()));
  frame.add(head.step);
  frame.add(0);
  frame.add_real(head.time_ps);
  frame.add_real(0);
  frame.add_vectors(head.box);
  for (const std::span<const Vec3> list : lists) {
    frame.add_vectors(list);
  }
  return std::move(frame.bytes);
}

}  // namespace pleat::server
