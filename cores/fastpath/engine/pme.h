// PME's reciprocal sum.
#pragma once

#include "cuda/device.h"
#include "kernels/layout.h"
#include "model/nonbonded.h"

namespace pleat::fast {

/// How a grid is shared out on a card.
class PmePlan {
 public:
  /// Throws Unsupported.
  PmePlan(const Nonbonded& nonbonded, const Device& device);

  std::string source() const;

 private:
  friend class Pme;

  int waves_a() const { return grid_[0] / 2 + 1; }
  /// A pair of lines has two more places than points, and an odd number suits shared memory's banks.
  int pitch() const { return (grid_[0] + 2) | 1; }
  int line_pairs() const { return (grid_[1] + 1) / 2; }

  std::array<int, 3> grid_;
  /// The radices of each axis's transform.
  std::array<std::vector<int>, 3> stages_;
  /// The grid's integers count this many for a unit of charge.
  double charge_steps_ = 0;
  /// The pairs of lines that shared memory holds at once.
  int strip_pairs_ = 0;
  int lines_across_ = 0;
  int across_threads_ = 0;
};

/// The blocks that work on each plane. Larger ones, and more, shorten PME and leave less room for pairs.
struct PlaneBlocks {
  int spread_threads = kLeastPlaneThreads;
  int gather_threads = kLeastPlaneThreads;
  int gather_blocks = 1;
};

class Pme {
 public:
  /// Fills in its own part of `arrays`.
  Pme(Device& device, Arrays& arrays, const PmePlan& plan, CUmodule module);

  /// Those that are worth a trial.
  std::vector<PlaneBlocks> choices() const;
  void evaluate(bool with_energy, const PlaneBlocks& blocks);

 private:
  Device& device_;
  Arrays& arrays_;
  int planes_;
  bool plane_fits_;
  int across_blocks_;
  Kernel spread_, convolve_, gather_;
};

}  // namespace pleat::fast
