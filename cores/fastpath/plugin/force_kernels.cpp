#include <openmm/internal/ContextImpl.h>
#include <openmm/kernels.h>

#include "plugin/factory.h"
#include "plugin/kernels.h"
#include "pme_grid.h"
#include "support.h"

namespace pleat::fast {
namespace {

using OpenMM::ContextImpl;

[[noreturn]] void lack_updates() {
  lack("updateParametersInContext");
}

/// `Range` are the arguments that say which of the force's terms have changed.
template <typename Base, typename Force, typename... Range>
class IdleForce : public Base {
 public:
  IdleForce(const std::string& name, const OpenMM::Platform& platform, ContextImpl& /*context*/)
      : Base(name, platform) {}

  void initialize(const OpenMM::System& /*system*/, const Force& /*force*/) override {}
  double execute(ContextImpl& /*context*/, bool /*forces*/, bool /*energy*/) override { return 0; }
  void copyParametersToContext(ContextImpl& /*context*/, const Force& /*force*/,
                               Range... /*range*/) override {
    lack_updates();
  }
};

class IdleNonbonded : public OpenMM::CalcNonbondedForceKernel {
 public:
  IdleNonbonded(const std::string& name, const OpenMM::Platform& platform, ContextImpl& /*context*/)
      : CalcNonbondedForceKernel(name, platform) {}

  void initialize(const OpenMM::System& system, const OpenMM::NonbondedForce& force) override {
    pme_ = gpu_pme_parameters(system, force);
  }
  double execute(ContextImpl& /*context*/, bool /*forces*/, bool /*energy*/, bool /*direct*/,
                 bool /*reciprocal*/) override {
    return 0;
  }
  void copyParametersToContext(ContextImpl& /*context*/, const OpenMM::NonbondedForce& /*force*/,
                               int /*first_particle*/, int /*last_particle*/, int /*first_exception*/,
                               int /*last_exception*/) override {
    lack_updates();
  }
  void getPMEParameters(double& alpha, int& a, int& b, int& c) const override {
    alpha = pme_.alpha;
    std::tie(a, b, c) = std::tuple_cat(pme_.grid);
  }
  void getLJPMEParameters(double& /*alpha*/, int& /*a*/, int& /*b*/, int& /*c*/) const override {
    lack("LJPME");
  }

 private:
  PmeParameters pme_;
};

class IdleDriftRemover : public OpenMM::RemoveCMMotionKernel {
 public:
  IdleDriftRemover(const std::string& name, const OpenMM::Platform& platform, ContextImpl& /*context*/)
      : RemoveCMMotionKernel(name, platform) {}

  void initialize(const OpenMM::System& /*system*/, const OpenMM::CMMotionRemover& /*force*/) override {}
  void execute(ContextImpl& /*context*/) override {}
};

/// It is only ever initialised, since the barostat that would use it is then replaced.
class IdleScaling : public OpenMM::ApplyMonteCarloBarostatKernel {
 public:
  IdleScaling(const std::string& name, const OpenMM::Platform& platform, ContextImpl& /*context*/)
      : ApplyMonteCarloBarostatKernel(name, platform) {}

  // OpenMM 8.6.0 has only the first scaleCoordinates and 8.6.1 only the second, so none is marked override.
  // NOLINTBEGIN(readability-identifier-naming,*-override)
  void initialize(const OpenMM::System& /*system*/, const OpenMM::Force& /*barostat*/, int /*components*/,
                  bool /*rigid*/) {}
  void saveCoordinates(ContextImpl& /*context*/) { lack_host_moves(); }
  void restoreCoordinates(ContextImpl& /*context*/) { lack_host_moves(); }
  void computeKineticEnergy(ContextImpl& /*context*/, std::vector<double>& /*energies*/) {
    lack_host_moves();
  }
  void scaleCoordinates(ContextImpl& /*context*/, double /*x*/, double /*y*/, double /*z*/) {
    lack_host_moves();
  }
  void scaleCoordinates(ContextImpl& /*context*/, double /*x*/, double /*y*/, double /*z*/, double /*xy*/,
                        double /*xz*/, double /*yz*/) {
    lack_host_moves();
  }
  // NOLINTEND(readability-identifier-naming,*-override)

 private:
  [[noreturn]] static void lack_host_moves() { lack("moves of the box from the host"); }
};

}  // namespace

void register_force_kernels(OpenMM::Platform& platform) {
  using namespace OpenMM;
  register_kernels<IdleNonbonded, IdleDriftRemover, IdleScaling,
                   IdleForce<CalcCustomNonbondedForceKernel, CustomNonbondedForce, int, int>,
                   IdleForce<CalcHarmonicBondForceKernel, HarmonicBondForce, int, int>,
                   IdleForce<CalcHarmonicAngleForceKernel, HarmonicAngleForce, int, int>,
                   IdleForce<CalcPeriodicTorsionForceKernel, PeriodicTorsionForce, int, int>,
                   IdleForce<CalcRBTorsionForceKernel, RBTorsionForce>,
                   IdleForce<CalcCMAPTorsionForceKernel, CMAPTorsionForce>,
                   IdleForce<CalcCustomBondForceKernel, CustomBondForce, int, int>,
                   IdleForce<CalcCustomAngleForceKernel, CustomAngleForce, int, int>,
                   IdleForce<CalcCustomTorsionForceKernel, CustomTorsionForce, int, int>,
                   IdleForce<CalcCustomExternalForceKernel, CustomExternalForce, int, int>,
                   IdleForce<CalcCustomCompoundBondForceKernel, CustomCompoundBondForce>,
                   IdleForce<CalcCustomCentroidBondForceKernel, CustomCentroidBondForce>>(platform);
}

}  // namespace pleat::fast
