// One simulation on the fast path.
#pragma once

#include <iosfwd>
#include <memory>

#include <openmm/Vec3.h>

#include "engine/late_globals.h"
#include "engine/scheduler.h"
#include "engine/stage_queue.h"
#include "support.h"

namespace pleat::fast {

/// step() only queues work, and every other call waits for it. The trajectory follows from the state and the
/// seed alone, to the last bit: looking at it, or stopping and resuming it from a checkpoint, changes
/// nothing.
class Engine {
 public:
  using Vectors = std::vector<OpenMM::Vec3>;

  Engine(const SimulationModel& model, int device_index, Precision precision);
  ~Engine();

  void step(StepInputs& inputs);
  /// Brings the globals that follow from the energy up to date. step() leaves them behind.
  void complete(Globals& globals);

  Box box();
  void set_box(const Box& box);
  Vectors positions();
  void set_positions(const Vectors& positions);
  Vectors velocities();
  void set_velocities(const Vectors& velocities);
  Vectors variable(int index);
  void set_variable(int index, const Vectors& values);

  BarostatProgress barostat();
  void set_barostat(const BarostatProgress& progress);

  void constrain_positions();
  void constrain_velocities();
  void place_virtual_sites();

  /// From the kernels and the list that the steps use.
  Vectors forces(const StepInputs& inputs);
  double potential_energy(const StepInputs& inputs);
  double kinetic_energy(const StepInputs& inputs);
  /// By each parameter that a force names for it.
  Globals energy_derivatives(const StepInputs& inputs);

  /// All but the integrator's variables, which OpenMM saves itself.
  void save(std::ostream& stream);
  void load(std::istream& stream);

  const StageQueue::Counts& counts() const { return queue_->counts(); }
  /// In nm. 0 before the first list.
  double list_radius();
  /// In steps.
  int list_life() const { return scheduler_->state().list_life; }

 private:
  /// Runs `work`, and leaves nothing half-planned if it fails.
  template <typename Work>
  void guarded(const Work& work);
  void finish();
  void run_now(const Pass& pass);
  Vectors download(const VectorArray& array);
  void upload(const VectorArray& array, const Vectors& values);
  /// The positions or the box have been changed from outside.
  void invalidate();
  void ensure_list(const StepInputs& inputs);
  /// Leaves the forces in `observed_forces_`, and returns the energy if asked.
  double observe(Evaluation evaluation, const StepInputs& inputs);

  const std::size_t atoms_;
  const double cutoff_;
  const Program program_;
  const std::map<std::string, int> derivatives_;
  LateGlobals late_;
  Device device_;
  std::unique_ptr<Card> card_;
  std::unique_ptr<StageQueue> queue_;
  std::unique_ptr<Scheduler> scheduler_;
  VectorArray stored_forces_{};
  VectorArray observed_forces_{};
  Reference* spare_references_ = nullptr;
  bool has_list_ = false;
};

}  // namespace pleat::fast
