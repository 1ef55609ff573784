#include <istream>
#include <ostream>

#include <openmm/kernels.h>

#include "plugin/context_data.h"
#include "plugin/factory.h"
#include "plugin/kernels.h"
#include "support.h"

namespace pleat::fast {
namespace {

using OpenMM::ContextImpl;
using OpenMM::Vec3;

template <typename Base>
class Front : public Base {
 public:
  Front(const std::string& name, const OpenMM::Platform& platform, ContextImpl& context)
      : Base(name, platform), data_(ContextData::of(context)) {}

 protected:
  ContextData& data() const { return data_; }
  Engine& engine() const { return data_.engine(); }

 private:
  ContextData& data_;
};

void require_all_groups(const ContextImpl& context) {
  if (!covers_all_forces(context.getSystem(), ContextData::of(context).force_groups)) {
    lack("the forces and energies of only some force groups");
  }
}

/// A step asks for forces and then lets the integrator use them, which the engine does in one. So forces are
/// computed only when they are fetched.
class ForcesFront : public Front<OpenMM::CalcForcesAndEnergyKernel> {
 public:
  using Front::Front;

  void initialize(const OpenMM::System& /*system*/) override {}
  void beginComputation(ContextImpl& /*context*/, bool /*forces*/, bool /*energy*/, int groups) override {
    data().force_groups = groups;
  }
  double finishComputation(ContextImpl& context, bool /*forces*/, bool energy, int /*groups*/,
                           bool& /*valid*/) override {
    if (!energy) {
      return 0;
    }
    require_all_groups(context);
    return engine().potential_energy(data().inputs());
  }
};

class StateFront : public Front<OpenMM::UpdateStateDataKernel> {
 public:
  using Front::Front;

  void initialize(const OpenMM::System& /*system*/) override {}
  double getTime(const ContextImpl& /*context*/) const override { return data().time; }
  void setTime(ContextImpl& /*context*/, double time) override { data().time = time; }
  long long getStepCount(const ContextImpl& /*context*/) const override { return data().step_count; }
  void setStepCount(const ContextImpl& /*context*/, long long count) override { data().step_count = count; }

  void getPositions(ContextImpl& /*context*/, std::vector<Vec3>& positions,
                    bool /*allow_periodic*/) override {
    positions = engine().positions();
  }
  void setPositions(ContextImpl& /*context*/, const std::vector<Vec3>& positions) override {
    engine().set_positions(positions);
  }
  void getVelocities(ContextImpl& /*context*/, std::vector<Vec3>& velocities) override {
    velocities = engine().velocities();
  }
  void setVelocities(ContextImpl& /*context*/, const std::vector<Vec3>& velocities) override {
    engine().set_velocities(velocities);
  }
  void getForces(ContextImpl& context, std::vector<Vec3>& forces) override {
    require_all_groups(context);
    forces = engine().forces(data().inputs());
  }
  void computeShiftedVelocities(ContextImpl& /*context*/, double /*shift*/,
                                std::vector<Vec3>& /*velocities*/) override {
    lack("velocities at other times");
  }
  void getEnergyParameterDerivatives(ContextImpl& context,
                                     std::map<std::string, double>& derivatives) override {
    require_all_groups(context);
    derivatives = engine().energy_derivatives(data().inputs());
  }

  /// Until the engine is made, the box is the System's.
  void getPeriodicBoxVectors(ContextImpl& context, Vec3& a, Vec3& b, Vec3& c) const override {
    context.getSystem().getDefaultPeriodicBoxVectors(a, b, c);
    if (data().has_started()) {
      const Lattice<double> box = engine().box().vectors;
      std::tie(a, b, c) =
          std::tuple(Vec3(box.ax, 0, 0), Vec3(box.bx, box.by, 0), Vec3(box.cx, box.cy, box.cz));
    }
  }
  void setPeriodicBoxVectors(ContextImpl& /*context*/, const Vec3& a, const Vec3& b, const Vec3& c) override {
    if (data().has_started()) {
      engine().set_box(make_box(a, b, c));
    }
  }

  void createCheckpoint(ContextImpl& /*context*/, std::ostream& stream) override {
    engine().save(stream);
    stream.write(reinterpret_cast<const char*>(&data().time), sizeof data().time);
    stream.write(reinterpret_cast<const char*>(&data().step_count), sizeof data().step_count);
  }
  void loadCheckpoint(ContextImpl& /*context*/, std::istream& stream) override {
    engine().load(stream);
    stream.read(reinterpret_cast<char*>(&data().time), sizeof data().time);
    stream.read(reinterpret_cast<char*>(&data().step_count), sizeof data().step_count);
  }
};

/// Constraints are always solved as well as the precision allows.
class ConstraintsFront : public Front<OpenMM::ApplyConstraintsKernel> {
 public:
  using Front::Front;

  void initialize(const OpenMM::System& /*system*/) override {}
  void apply(ContextImpl& /*context*/, double /*tolerance*/) override { engine().constrain_positions(); }
  void applyToVelocities(ContextImpl& /*context*/, double /*tolerance*/) override {
    engine().constrain_velocities();
  }
};

class SitesFront : public Front<OpenMM::VirtualSitesKernel> {
 public:
  using Front::Front;

  void initialize(const OpenMM::System& /*system*/) override {}
  void computePositions(ContextImpl& /*context*/) override { engine().place_virtual_sites(); }
};

/// OpenMM's CUDA platform minimises on the card, so the core does it there.
class MinimizeFront : public Front<OpenMM::MinimizeKernel> {
 public:
  using Front::Front;

  void initialize(const OpenMM::System& /*system*/) override {}
  void execute(ContextImpl& /*context*/, double /*tolerance*/, int /*iterations*/,
               OpenMM::MinimizationReporter* /*reporter*/) override {
    lack("a minimiser");
  }
};

template <typename Base, typename Integrator>
class StepFront : public Front<Base> {
 public:
  using Front<Base>::Front;

  void initialize(const OpenMM::System& /*system*/, const Integrator& /*integrator*/) override {
    this->data().start();
  }
  void execute(ContextImpl& /*context*/, const Integrator& /*integrator*/) override { this->data().step(); }
  double computeKineticEnergy(ContextImpl& /*context*/, const Integrator& /*integrator*/) override {
    return this->engine().kinetic_energy(this->data().inputs());
  }
};

/// The engine knows for itself whether its forces are valid.
class CustomStepFront : public Front<OpenMM::IntegrateCustomStepKernel> {
 public:
  using Front::Front;
  using Integrator = OpenMM::CustomIntegrator;

  void initialize(const OpenMM::System& /*system*/, const Integrator& /*integrator*/) override {
    data().start();
  }
  void execute(ContextImpl& /*context*/, Integrator& /*integrator*/, bool& /*valid*/) override {
    data().step();
  }
  double computeKineticEnergy(ContextImpl& /*context*/, Integrator& /*integrator*/,
                              bool& /*valid*/) override {
    return engine().kinetic_energy(data().inputs());
  }
  void getGlobalVariables(ContextImpl& /*context*/, std::vector<double>& values) const override {
    values = data().integrator_globals();
  }
  void setGlobalVariables(ContextImpl& /*context*/, const std::vector<double>& values) override {
    data().set_integrator_globals(values);
  }
  void getPerDofVariable(ContextImpl& /*context*/, int variable, std::vector<Vec3>& values) const override {
    values = engine().variable(variable);
  }
  void setPerDofVariable(ContextImpl& /*context*/, int variable, const std::vector<Vec3>& values) override {
    engine().set_variable(variable, values);
  }
};

}  // namespace

void register_state_kernels(OpenMM::Platform& platform) {
  register_kernels<ForcesFront, StateFront, ConstraintsFront, SitesFront, MinimizeFront, CustomStepFront,
                   StepFront<OpenMM::IntegrateVerletStepKernel, OpenMM::VerletIntegrator>,
                   StepFront<OpenMM::IntegrateLangevinMiddleStepKernel, OpenMM::LangevinMiddleIntegrator>>(
      platform);
}

}  // namespace pleat::fast
