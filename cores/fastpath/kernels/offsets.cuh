// The parameters of an atom or an exception that follow the Context's.
#pragma once

#include "common.cuh"

namespace pleat::fast {

inline Offset with_offsets(const Arrays& arrays, const OffsetRange& range) {
  Offset sum = arrays.offsets[range.first];
  for (int index = range.first + 1; index < range.end; ++index) {
    const Offset offset = arrays.offsets[index];
    const double value = arrays.globals->at[offset.global];
    sum.charge += value * offset.charge;
    sum.sigma += value * offset.sigma;
    sum.epsilon += value * offset.epsilon;
  }
  return sum;
}

}  // namespace pleat::fast
