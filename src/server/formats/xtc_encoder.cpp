// Gives every atom within the frame's bounds, and none as a hop from the one before. Any reader takes that. A
// frame of water is about a third larger than from an encoder that looks for hops.
#include <algorithm>
#include <cmath>
#include <limits>

#include "xtc.h"

namespace pleat::server {
namespace {

using GridPoint = std::array<std::int64_t, 3>;
__extension__ using WideNumber = unsigned __int128;

constexpr double kGridPerNm = 1000;

class BitWriter {
 public:
  void add(std::uint64_t value, int count) {
    held_ = held_ << count | value;
    for (count_ += count; count_ >= 8; count_ -= 8) {
      bytes_ += static_cast<char>(held_ >> (count_ - 8));
    }
  }

  std::string finish() {
    add(0, (8 - count_) % 8);
    return std::move(bytes_);
  }

 private:
  std::string bytes_;
  std::uint64_t held_ = 0;
  int count_ = 0;
};

int bits_for(WideNumber number) {
  int bits = 0;
  for (; number != 0; number >>= 1) {
    ++bits;
  }
  return bits;
}

std::string pack_points(const std::vector<GridPoint>& points, const GridPoint& least,
                        const GridPoint& spans) {
  constexpr std::int64_t kWidestPacked = 0xffffff;
  const bool packed = std::ranges::max(spans) <= kWidestPacked;
  const int width = bits_for(static_cast<WideNumber>(spans[0]) * spans[1] * spans[2]);
  BitWriter bits;
  for (const GridPoint& point : points) {
    WideNumber number = 0;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      number = number * spans[axis] + (point[axis] - least[axis]);
      if (!packed) {
        bits.add(point[axis] - least[axis], std::min(32, bits_for(spans[axis])));
      }
    }
    for (int shift = 0; packed && shift < width; shift += 8) {
      bits.add(static_cast<std::uint8_t>(number >> shift), std::min(8, width - shift));
    }
    // The length of a run of hops stays 0.
    bits.add(0, 1);
  }
  return bits.finish();
}

void add_compressed(WordWriter& frame, std::span<const Vec3> positions) {
  constexpr std::uint32_t kFirstScale = 9;
  constexpr std::int64_t kFar = std::numeric_limits<std::int32_t>::max();
  std::vector<GridPoint> points(positions.size());
  GridPoint least{kFar, kFar, kFar};
  GridPoint most{-kFar, -kFar, -kFar};
  for (std::size_t atom = 0; atom < positions.size(); ++atom) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      points[atom][axis] = std::llround(positions[atom][axis] * kGridPerNm);
      least[axis] = std::min(least[axis], points[atom][axis]);
      most[axis] = std::max(most[axis], points[atom][axis]);
    }
  }
  frame.add_real(kGridPerNm);
  for (const GridPoint& corner : {least, most}) {
    for (const std::int64_t coordinate : corner) {
      frame.add(static_cast<std::uint32_t>(coordinate));
    }
  }
  frame.add(kFirstScale);
  const std::string bits =
      pack_points(points, least, {most[0] - least[0] + 1, most[1] - least[1] + 1, most[2] - least[2] + 1});
  frame.add(static_cast<std::uint32_t>(bits.size()));
  frame.bytes.append(bits).append((Words::kBytes - bits.size() % Words::kBytes) % Words::kBytes, '\0');
}

}  // namespace

std::string encode_xtc_frame(const Frame& head, std::span<const Vec3> positions) {
  const auto atoms = static_cast<std::uint32_t>(positions.size());
  WordWriter frame;
  frame.add(kXtcMagic);
  frame.add(atoms);
  frame.add(head.step);
  frame.add_real(head.time_ps);
  frame.add_vectors(head.box);
  frame.add(atoms);
  atoms <= kMostPlainAtoms ? frame.add_vectors(positions) : add_compressed(frame, positions);
  return std::move(frame.bytes);
}

}  // namespace pleat::server
