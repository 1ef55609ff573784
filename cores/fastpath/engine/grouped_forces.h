// The forces that act within interaction groups.
#pragma once

#include "cuda/device.h"
#include "model/interaction_groups.h"

namespace pleat::fast {

class GroupedForces {
 public:
  /// It follows the bonded forces' source, which has the formulas.
  static std::string source(const InteractionGroups& groups);

  /// Fills in its own part of `arrays`.
  GroupedForces(Device& device, Arrays& arrays, const InteractionGroups& groups, CUmodule module);

  void evaluate(bool with_energy);

 private:
  Device& device_;
  Arrays& arrays_;
  std::size_t seekers_;
  Kernel forces_, correction_;
};

}  // namespace pleat::fast
