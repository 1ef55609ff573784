#include "virtual_sites.h"

#include <memory>

#include <openmm/Context.h>
#include <openmm/Force.h>
#include <openmm/internal/ContextImpl.h>
#include <openmm/internal/ForceImpl.h>

namespace pleat::core {
namespace {

using OpenMM::ContextImpl;

/// A force of no energy that goes before the others, and is in the context but not in the System.
class SitePlacer : public OpenMM::Force, public OpenMM::ForceImpl {
 public:
  static void add_to(OpenMM::Context& context) {
    auto placer = std::make_unique<SitePlacer>();
    std::vector<OpenMM::ForceImpl*>& forces = placer->Force::getContextImpl(context).getForceImpls();
    forces.insert(forces.begin(), placer.release());
  }

  double calcForcesAndEnergy(ContextImpl& context, bool with_forces, bool with_energy, int groups) override {
    if (groups != 0) {
      context.computeVirtualSites();
      // The CPU platform has copied the positions already. An evaluation of no group has it copy them again.
      context.calcForcesAndEnergy(with_forces, with_energy, 0);
      context.getLastForceGroups() = groups;
    }
    return 0;
  }

  void initialize(ContextImpl& /*context*/) override {}
  const OpenMM::Force& getOwner() const override { return *this; }
  std::map<std::string, double> getDefaultParameters() override { return {}; }
  std::vector<std::string> getKernelNames() override { return {}; }

 protected:
  OpenMM::ForceImpl* createImpl() const override { return new SitePlacer; }
};

}  // namespace

void keep_virtual_sites_placed(OpenMM::Context& context) {
  const OpenMM::System& system = context.getSystem();
  for (int atom = 0; atom < system.getNumParticles(); ++atom) {
    if (system.isVirtualSite(atom)) {
      SitePlacer::add_to(context);
      return;
    }
  }
}

}  // namespace pleat::core
