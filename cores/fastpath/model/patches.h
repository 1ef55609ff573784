// Lays bonded terms out as kernels/bonded.cu reads them.
#pragma once

#include "model/bonded.h"

namespace pleat::fast {

struct PatchLayout {
  std::vector<Patch> patches;
  std::vector<int> atoms;
  std::vector<Row> rows;
  std::vector<Row> centroid_rows;
  std::vector<unsigned> words;
};

/// Terms that begin at neighbouring atoms go into one patch. A row's kind is its list's place in `bonded`.
PatchLayout make_patches(const Bonded& bonded, const std::vector<int>& kernel_indices);

}  // namespace pleat::fast
