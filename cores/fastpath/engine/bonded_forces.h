#pragma once

#include "cuda/device.h"
#include "model/simulation_model.h"

namespace pleat::fast {

class BondedForces {
 public:
  static std::string source(const SimulationModel& model);

  /// Fills in its own part of `arrays`.
  BondedForces(Device& device, Arrays& arrays, const SimulationModel& model, CUmodule module);

  void evaluate(bool with_energy);

 private:
  Device& device_;
  Arrays& arrays_;
  int patches_ = 0;
  int centroid_bonds_ = 0;
  Kernel forces_, energy_, centroids_;
};

}  // namespace pleat::fast
