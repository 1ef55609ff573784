// All that the fast path reads from a System and an Integrator. No card is needed for it.
#pragma once

#include "model/bonded.h"
#include "model/groups.h"
#include "model/interaction_groups.h"
#include "model/nonbonded.h"
#include "model/program.h"

namespace pleat::fast {

/// What an update of the Context does.
struct ContextUpdate {
  /// At every update, as on OpenMM's GPU platforms, whatever the CMMotionRemover's frequency.
  bool removes_drift = false;
  /// The updates from one move of the barostat to the next. 0 for never.
  int barostat_interval = 0;
};

struct SimulationModel {
  ForceFormulas formulas;
  Nonbonded nonbonded;
  Bonded bonded;
  InteractionGroups interaction_groups;
  GroupLayout groups;
  Program program;
  ContextUpdate update;
  Box default_box{};
  std::vector<double> masses;
  std::vector<std::vector<int>> molecules;
  unsigned seed = 0;
};

/// `parameters` and `molecules` are the Context's. Throws Unsupported.
SimulationModel read_model(const OpenMM::System& system, const OpenMM::Integrator& integrator,
                           const Globals& parameters, std::vector<std::vector<int>> molecules);

Box make_box(const OpenMM::Vec3& a, const OpenMM::Vec3& b, const OpenMM::Vec3& c);

/// By how much a list's radius may exceed the cutoff in that box.
double room_for_buffer(const Box& box, double cutoff);

}  // namespace pleat::fast
