// The Fourier transform of one shape of grid, in whichever CUDA context is current.
#pragma once

#include <array>

#include <cuda.h>

namespace pleat::fast {

struct GridShape {
  /// Points along the last axis are adjacent.
  std::array<int, 3> sizes{};
  /// Its transform then holds only the first half of the frequencies along the last axis, and one more.
  bool is_real = false;
  bool is_double = false;
};

/// Its kernels last as long as the context. A failure throws.
class GridTransform {
 public:
  explicit GridTransform(const GridShape& shape);

  /// `from` and `to` must not overlap. The inverse is not normalised, and for a real grid it spoils `from`.
  void run(CUstream stream, void* from, void* to, bool is_inverse) const;

 private:
  struct Axis {
    CUfunction kernel = nullptr;
    int blocks = 0;
    int threads = 0;
  };

  bool is_real_;
  std::array<Axis, 3> axes_;
};

}  // namespace pleat::fast
