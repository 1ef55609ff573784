// How kernels/fft.cuh splits a length into stages.
#pragma once

#include <vector>

namespace pleat::fast {

/// A larger transform does not fit in a thread's registers.
inline constexpr int kLargestRadix = 16;

/// The fewest stages, and of those the most even, largest first. Empty if a prime factor is too large.
inline std::vector<int> choose_radices(int length, int largest = kLargestRadix) {
  std::vector<int> best;
  for (int radix = 2; radix <= largest; ++radix) {
    if (length % radix == 0) {
      std::vector<int> rest = choose_radices(length / radix, radix);
      if ((radix == length || !rest.empty()) && (best.empty() || rest.size() + 1 < best.size())) {
        rest.insert(rest.begin(), radix);
        best = std::move(rest);
      }
    }
  }
  return best;
}

}  // namespace pleat::fast
