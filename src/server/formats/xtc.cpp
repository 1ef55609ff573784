// A frame's header is the magic number, atoms, step, time, nine words for the box, and atoms again. Up to
// nine atoms follow as floats. More are compressed: the precision, the least and the greatest position in its
// units, the first scale, a count of bytes, and those bytes, padded to a word.
#include "xtc.h"

namespace pleat::server {
namespace {

constexpr std::size_t kXtcHeaderWords = 14;
constexpr std::size_t kXtcStepWord = 2;
constexpr std::size_t kXtcTimeWord = 3;
constexpr std::size_t kCoderWords = 9;

void copy_coordinates(Source& input, Sink& output, std::uint32_t atoms, const std::string& what) {
  const bool plain = atoms <= kMostPlainAtoms;
  const Words words(input, plain ? 3 * std::size_t{atoms} : kCoderWords, what);
  words.require_finite(0, plain ? words.size() : 1, what);
  output.write(words.bytes());
  if (plain) {
    return;
  }
  // Readers allot 1.2 words a coordinate for the compressed bytes, and some do not check.
  const std::uint64_t size = words[kCoderWords - 1];
  if (size == 0 || size > std::uint64_t{atoms} * 3 * Words::kBytes * 6 / 5) {
    throw Error("{} has a frame of {} bytes, which cannot be {} atoms", what, size, atoms);
  }
  for (std::uint64_t left = (size + Words::kBytes - 1) / Words::kBytes; left > 0;) {
    const Words block(input, std::min(left, kWordsAtOnce), what);
    output.write(block.bytes());
    left -= block.size();
  }
}

/// The compressed bits are groups of atoms. A group gives one atom within the frame's bounds, may change the
/// length of a run and the scale, and gives a run of atoms as short hops at that scale.
class XtcDecoder {
 public:
  XtcDecoder(ContentReader input, std::uint32_t atoms, std::string what)
      : input_(std::move(input)), what_(std::move(what)), atoms_left_(atoms) {
    const Words coder(input_, kCoderWords, what_);
    per_nm_ = coder.real(0);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      least_[axis] = static_cast<std::int32_t>(coder[1 + axis]);
      spans_[axis] = static_cast<std::int32_t>(coder[4 + axis]) - least_[axis] + 1;
      require(spans_[axis] > 0);
    }
    scale_ = static_cast<std::int32_t>(coder[7]);
    require(per_nm_ > 0);
  }

  Vec3 next() {
    if (taken_ == group_.size()) {
      read_group();
    }
    const Point& point = group_[taken_++];
    Vec3 position{};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      require(point[axis] >= least_[axis] && point[axis] < least_[axis] + spans_[axis]);
      position[axis] = static_cast<double>(point[axis]) / per_nm_;
    }
    return position;
  }

 private:
  using Point = std::array<std::int64_t, 3>;
  __extension__ using Wide = unsigned __int128;

  /// A hop at scale N takes N bits, so each of its three parts spans about 2^(N/3). The format fixes these.
  static constexpr std::int64_t kFirstScale = 9;
  static constexpr std::array<std::int64_t, 64> kHopSpans{
      8,       10,      12,      16,      20,      25,      32,       40,       50,      64,      80,
      101,     128,     161,     203,     256,     322,     406,      512,      645,     812,     1024,
      1290,    1625,    2048,    2580,    3250,    4096,    5060,     6501,     8192,    10321,   13003,
      16384,   20642,   26007,   32768,   41285,   52015,   65536,    82570,    104031,  131072,  165140,
      208063,  262144,  330280,  416127,  524287,  660561,  832255,   1048576,  1321122, 1664510, 2097152,
      2642245, 3329021, 4194304, 5284491, 6658042, 8388607, 10568983, 13316085, 16777216};

  void require(bool sound) const {
    if (!sound) {
      throw Error("{} has a frame whose positions cannot be decoded", what_);
    }
  }

  void read_group() {
    group_.assign(1, read_anchor());
    taken_ = 0;
    std::int64_t rescale = 0;
    if (read_bits(1) != 0) {
      const std::int64_t code = read_bits(5);
      run_ = code / 3;
      rescale = code % 3 - 1;
    }
    atoms_left_ -= run_ + 1;
    require(atoms_left_ >= 0);
    for (std::int64_t hop = 0; hop < run_; ++hop) {
      require(scale_ >= kFirstScale && scale_ < kFirstScale + std::ssize(kHopSpans));
      const std::int64_t span = kHopSpans[scale_ - kFirstScale];
      Point point = read_packed(static_cast<int>(scale_), {span, span, span});
      for (std::size_t axis = 0; axis < 3; ++axis) {
        point[axis] += group_.back()[axis] - span / 2;
      }
      group_.push_back(point);
    }
    // The first two change places, so that both of a water's hydrogens are one hop from its oxygen.
    if (run_ > 0) {
      std::swap(group_[0], group_[1]);
    }
    scale_ += rescale;
  }

  Point read_anchor() {
    constexpr std::int64_t kWidestPacked = 0xffffff;
    Point point{};
    if (std::ranges::max(spans_) > kWidestPacked) {
      for (std::size_t axis = 0; axis < 3; ++axis) {
        point[axis] = read_bits(std::min(32, width_of(spans_[axis])));
      }
    } else {
      point = read_packed(width_of(static_cast<Wide>(spans_[0] * spans_[1]) * spans_[2]), spans_);
    }
    return {point[0] + least_[0], point[1] + least_[1], point[2] + least_[2]};
  }

  static int width_of(Wide number) {
    const auto high = static_cast<std::uint64_t>(number >> 64);
    return high != 0 ? 128 - std::countl_zero(high)
                     : 64 - std::countl_zero(static_cast<std::uint64_t>(number));
  }

  /// Three numbers as the digits of one, whose least significant byte comes first.
  Point read_packed(int bits, const Point& bases) {
    Wide number = 0;
    for (int shift = 0; shift < bits; shift += 8) {
      number |= static_cast<Wide>(read_bits(std::min(8, bits - shift))) << shift;
    }
    const auto first = static_cast<std::int64_t>(number / static_cast<Wide>(bases[1] * bases[2]));
    const auto rest = static_cast<std::int64_t>(number - static_cast<Wide>(bases[1] * bases[2]) * first);
    return {first, rest / bases[2], rest % bases[2]};
  }

  std::int64_t read_bits(int count) {
    for (; bits_held_ < count; bits_held_ += 8) {
      if (bytes_.empty()) {
        bytes_ = block_.fill_from(input_);
        require(!bytes_.empty());
      }
      held_ = held_ << 8 | static_cast<unsigned char>(bytes_.front());
      bytes_.remove_prefix(1);
    }
    bits_held_ -= count;
    return static_cast<std::int64_t>(held_ >> bits_held_ & ((std::uint64_t{1} << count) - 1));
  }

  ContentReader input_;
  std::string what_;
  std::int64_t atoms_left_;
  double per_nm_ = 0;
  Point least_{};
  Point spans_{};
  std::int64_t scale_ = 0;
  std::int64_t run_ = 0;
  std::vector<Point> group_;
  std::size_t taken_ = 0;
  Block block_;
  std::string_view bytes_;
  std::uint64_t held_ = 0;
  int bits_held_ = 0;
};

}  // namespace

std::optional<Frame> copy_xtc_frame(Source& input, Sink& output, std::int64_t step_offset,
                                    const std::string& what) {
  Words header = Words::first(input, kXtcHeaderWords, what);
  if (header.size() == 0) {
    return std::nullopt;
  }
  const Frame frame{header[1], header[kXtcStepWord], header.real(kXtcTimeWord), header.box(kXtcTimeWord + 1)};
  if (header[0] != kXtcMagic || header[kXtcHeaderWords - 1] != frame.atoms) {
    throw Error("{} holds something that is not an XTC frame", what);
  }
  header.require_finite(kXtcTimeWord, kXtcHeaderWords - 1, what);
  header.add_to_step(kXtcStepWord, step_offset);
  output.write(header.bytes());
  copy_coordinates(input, output, frame.atoms, what);
  return frame;
}

PositionReader xtc_positions(const Content& frame, const std::string& what) {
  ContentReader input(frame);
  const std::uint32_t atoms = Words(input, kXtcHeaderWords, what)[1];
  if (atoms <= kMostPlainAtoms) {
    return [words = Words(input, 3 * std::size_t{atoms}, what), atom = std::size_t{0}]() mutable {
      return words.vector(3 * atom++);
    };
  }
  return [decoder = std::make_shared<XtcDecoder>(input, atoms, what)] { return decoder->next(); };
}

}  // namespace pleat::server
