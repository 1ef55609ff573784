// Which columns and cells a stretch of the box touches.
#pragma once

#include "common.cuh"

namespace pleat::fast {

struct Interval {
  float low, high;

  Interval operator+(const Interval& other) const { return {low + other.low, high + other.high}; }
  Interval operator*(float factor) const {
    return {fminf(low * factor, high * factor), fmaxf(low * factor, high * factor)};
  }
  float distance_from_zero() const { return fmaxf(0, fmaxf(low, -high)); }
};

/// Those of the equal parts of a periodic axis that an interval touches.
struct Window {
  Window(const Interval& fractions, int all) : parts(all) {
    constexpr float kRounding = 1e-5F;
    unwrapped_first = static_cast<int>(floorf((fractions.low - kRounding) * static_cast<float>(parts)));
    count = static_cast<int>(floorf((fractions.high + kRounding) * static_cast<float>(parts))) + 1 -
            unwrapped_first;
    overlaps = count > parts;
    count = min(count, parts);
    first = modulo(unwrapped_first, parts);
    wrapped = max(0, first + count - parts);
  }

  /// They are counted in rising order.
  int part(int index) const { return index < wrapped ? index : first + index - wrapped; }

  Interval fractions(int index) const {
    const int unwrapped = unwrapped_first + index - wrapped + (index < wrapped ? count : 0);
    return Interval{static_cast<float>(unwrapped), static_cast<float>(unwrapped + 1)} *
           (1 / static_cast<float>(parts));
  }

  int parts, unwrapped_first, first, count;
  /// How many lie past the end of the axis, and so begin again at 0.
  int wrapped;
  /// It goes more than once round the axis.
  bool overlaps;
};

}  // namespace pleat::fast
