// One simulation's memory and kernels on a card.
#pragma once

#include "engine/bonded_forces.h"
#include "engine/grouped_forces.h"
#include "engine/pair_forces.h"
#include "engine/pme.h"
#include "engine/stage.h"
#include "model/simulation_model.h"

namespace pleat::fast {

enum class Precision { kSingle, kMixed };

/// One way to launch a batch's kernels. All give the same bits.
struct LaunchPlan {
  PlaneBlocks planes;
  EarlyStart early_start = EarlyStart::kNone;
};

/// Needs a `Device::Scope` throughout.
class Card {
 public:
  /// Compiles the kernels, side by side.
  Card(Device& device, const SimulationModel& model, Precision precision);

  const Arrays& arrays() const { return arrays_; }
  /// Sends the parameters of a batch's evaluations. The batch, or a graph of it, must be launched next.
  void load_globals(const std::vector<Stage>& batch);
  void launch(const std::vector<Stage>& batch, const LaunchPlan& plan = {});
  /// Those that are worth a trial on this card.
  const std::vector<LaunchPlan>& plans() const { return plans_; }

  VectorArray allocate_vectors(int arrays = 1);

  // These wait for all that has been launched. Vectors are in the System's order.
  void read_vectors(const VectorArray& from, Double3* to);
  void write_vectors(const VectorArray& to, const Double3* from);
  Control read_control();
  void write_control(const Control& control);
  /// The latest that integrators have read, oldest first.
  std::vector<double> read_energies(std::size_t count);
  /// Returns what evaluations with derivatives have summed since the last call.
  Values take_derivatives();

  /// Forgets the sums of an evaluation that halted.
  void discard_evaluation();
  /// This moves the lists, so graphs that were captured before it are of no use.
  void grow_lists(int partners) { pairs_.grow(partners); }

 private:
  struct Modules {
    CUmodule list, pairs, pme, bonded, integration;
  };

  static Modules compile_modules(Device& device, const SimulationModel& model, const PmePlan& plan,
                                 Precision precision);
  void allocate_state(const SimulationModel& model);

  void run(const Pass& pass);
  void run(const Evaluation& evaluation);
  void run(const Rebuild& rebuild);
  void run(const PassEnd& end);
  void run(const EnergyReading& reading);
  void run(const VolumeProposal& proposal);
  void run(const VolumeVerdict& verdict);

  Device& device_;
  Arrays arrays_;
  PmePlan plan_;
  Modules modules_;
  PairForces pairs_;
  Pme pme_;
  BondedForces bonded_;
  GroupedForces grouped_;
  std::vector<LaunchPlan> plans_;
  /// Those of the batch that is being launched.
  PlaneBlocks plane_blocks_;
  bool has_globals_;
  /// One for each evaluation of a batch.
  Values* globals_;
  std::vector<Values> loaded_globals_;
  double* derivatives_;
  Double3* in_system_order_ = nullptr;
  Kernel integrate_, export_vectors_, import_vectors_, finish_pass_, collect_energy_, log_energy_,
      propose_volume_, judge_volume_;
};

}  // namespace pleat::fast
