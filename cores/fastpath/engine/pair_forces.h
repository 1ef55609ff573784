// The sorted atoms, their lists, and the forces between near pairs.
#pragma once

#include "cuda/device.h"
#include "model/simulation_model.h"

namespace pleat::fast {

class PairForces {
 public:
  static std::string list_source();
  static std::string pair_source(const Nonbonded& nonbonded);

  /// Fills in its own part of `arrays`. The columns are sized for the default box, and suit any box that is
  /// about as large.
  PairForces(Device& device, Arrays& arrays, const SimulationModel& model, CUmodule list, CUmodule pairs);

  void sort(RebuildReason reason);
  /// After a sort or a pass has written the sorted atoms, and before any force is computed.
  void apply_offsets(bool with_energy);
  void search();
  void evaluate(bool with_energy);

  /// Makes room for lists of that many partners. They must then be built again.
  void grow(int partners);
  /// Forgets what an evaluation or a sort that was cut short has added up.
  void clear();

 private:
  int columns() const { return arrays_.columns_b * arrays_.columns_c; }
  void upload_atoms(const SimulationModel& model);

  Device& device_;
  Arrays& arrays_;
  /// The most that any sort can make.
  std::size_t clusters_ = 0;
  Kernel count_atoms_, count_columns_, find_cells_, gather_cells_, place_atoms_, apply_offsets_,
      find_partners_, pair_forces_, pair_energy_;
};

}  // namespace pleat::fast
