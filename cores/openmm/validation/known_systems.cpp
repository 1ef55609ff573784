#include "known_systems.h"

#include <cmath>
#include <numbers>

#include <OpenMM.h>

namespace pleat::core {
namespace {

constexpr double kSpacingNm = 0.32;
// TIP3P
constexpr double kAngle = 104.52 * std::numbers::pi / 180;
constexpr double kSigmaNm = 0.315061;
constexpr double kEpsilon = 0.636386;
constexpr double kStepPs = 0.0005;

/// A lattice, with each molecule turned differently. Half are rigid and half are flexible, so that
/// constraints and bonded forces both run.
class WaterLattice {
 public:
  /// Each row and layer of the box is shifted by `shear` places.
  WaterLattice(int side, double cutoff, int shear) : side_(side) {
    const double length = side * kSpacingNm;
    const double shift = shear * kSpacingNm;
    system_->setDefaultPeriodicBoxVectors({length, 0, 0}, {shift, length, 0}, {-shift, shift, length});
    nonbonded_.setNonbondedMethod(OpenMM::NonbondedForce::PME);
    nonbonded_.setCutoffDistance(cutoff);
    nonbonded_.setPMEParameters(3.2, 20, 20, 20);
    auto& bonds = add<OpenMM::HarmonicBondForce>();
    auto& angles = add<OpenMM::HarmonicAngleForce>();
    for (int molecule = 0; molecule < side * side * side; ++molecule) {
      const int oxygen = add_molecule(molecule);
      for (const int hydrogen : {oxygen + 1, oxygen + 2}) {
        molecule % 2 == 0 ? system_->addConstraint(oxygen, hydrogen, kKnownBondNm)
                          : bonds.addBond(oxygen, hydrogen, kKnownBondNm, 462750);
      }
      molecule % 2 == 0
          ? system_->addConstraint(oxygen + 1, oxygen + 2, 2 * kKnownBondNm * std::sin(kAngle / 2))
          : angles.addAngle(oxygen + 1, oxygen, oxygen + 2, kAngle, 836.8);
    }
  }

  template <typename Force, typename... Arguments>
  Force& add(const Arguments&... arguments) {
    auto* force = new Force(arguments...);
    system_->addForce(force);
    return *force;
  }

  OpenMM::NonbondedForce& nonbonded() { return nonbonded_; }

  /// A slight charge, on the molecule of that oxygen.
  void add_site(int oxygen, OpenMM::VirtualSite* site) {
    const int index = system_->addParticle(0);
    system_->setVirtualSite(index, site);
    nonbonded_.addParticle(0.1, 1, 0);
    positions_.push_back(positions_[oxygen]);
    for (int atom = oxygen; atom < oxygen + 3; ++atom) {
      nonbonded_.addException(atom, index, 0, 1, 0);
    }
  }

  KnownSystem finish(const OpenMM::Integrator& integrator, bool has_barostat = false) {
    OpenMM::Vec3 a, b, c;
    system_->getDefaultPeriodicBoxVectors(a, b, c);
    OpenMM::State::StateBuilder builder(0, 0);
    builder.setPeriodicBoxVectors(a, b, c);
    builder.setPositions(positions_);
    auto model = std::make_unique<Model>(std::move(system_), integrator);
    model->set_seed(1);
    return {std::move(model), builder.getState(), side_ * side_ * side_, has_barostat};
  }

 private:
  /// Returns its oxygen.
  int add_molecule(int molecule) {
    const std::div_t row = std::div(molecule, side_);
    const std::div_t layer = std::div(row.quot, side_);
    const OpenMM::Vec3 place = OpenMM::Vec3(row.rem, layer.rem, layer.quot) * kSpacingNm;
    const double turn = 2.4 * molecule;
    const double tilt = 0.7 * molecule;
    const OpenMM::Vec3 along(std::cos(turn), std::sin(turn), 0);
    const OpenMM::Vec3 across(-std::sin(turn) * std::cos(tilt), std::cos(turn) * std::cos(tilt),
                              std::sin(tilt));
    positions_.insert(positions_.end(),
                      {place, place + along * kKnownBondNm,
                       place + (along * std::cos(kAngle) + across * std::sin(kAngle)) * kKnownBondNm});
    const int oxygen = system_->addParticle(15.999);
    nonbonded_.addParticle(-0.834, kSigmaNm, kEpsilon);
    for (const int hydrogen : {oxygen + 1, oxygen + 2}) {
      system_->addParticle(1.008);
      nonbonded_.addParticle(0.417, 1, 0);
      nonbonded_.addException(oxygen, hydrogen, 0, 1, 0);
    }
    nonbonded_.addException(oxygen + 1, oxygen + 2, 0, 1, 0);
    return oxygen;
  }

  int side_;
  std::unique_ptr<OpenMM::System> system_ = std::make_unique<OpenMM::System>();
  OpenMM::NonbondedForce& nonbonded_ = add<OpenMM::NonbondedForce>();
  std::vector<OpenMM::Vec3> positions_;
};

/// Each is strong enough that the test would see it missing. Their oxygens go round the corners of the
/// lattice, so that no three are in line.
void add_restraints(WaterLattice& water, int side) {
  using namespace OpenMM;
  const std::vector<int> path{0, 3, 3 * (side + 1), 3 * (side * side + side + 1),
                              3 * (side * side + side + 2)};
  water.add<PeriodicTorsionForce>().addTorsion(path[0], path[1], path[2], path[3], 3, 0.4, 8);
  water.add<RBTorsionForce>().addTorsion(path[1], path[2], path[3], path[4], 1, 20, 3, 4, 5, 6);
  auto& maps = water.add<CMAPTorsionForce>();
  maps.addMap(4, {0, 9, 30, 2, 15, 1, 7, 22, 3, 28, 5, 11, 19, 4, 25, 8});
  maps.addTorsion(0, path[0], path[1], path[2], path[3], path[1], path[2], path[3], path[4]);
  water.add<CustomBondForce>("200*(r-0.5)^2").addBond(path[0], path[1]);
  water.add<CustomAngleForce>("20*cos(theta)").addAngle(path[0], path[1], path[2]);
  water.add<CustomTorsionForce>("15*sin(theta+1)").addTorsion(path[0], path[1], path[2], path[3]);
  water.add<CustomExternalForce>("200*periodicdistance(x,y,z,2,2,2)^2").addParticle(path[0]);
  water.add<CustomCompoundBondForce>(3, "90*distance(p1,p3)*angle(p1,p2,p3)")
      .addBond({path[2], path[3], path[4]});
  auto& centroids = water.add<CustomCentroidBondForce>(2, "300*distance(g1,g2)^2");
  centroids.addBond({centroids.addGroup({0, 1, 2}), centroids.addGroup({path[3], path[4]})});
  water.nonbonded().addException(path[0], path[2], 0.2, 0.3, 0.5);
  water.add_site(12, new TwoParticleAverageSite(12, 13, 0.7, 0.3));
  water.add_site(48, new ThreeParticleAverageSite(48, 49, 50, 0.8, 0.1, 0.1));
  water.add_site(84, new OutOfPlaneSite(84, 85, 86, -0.2, -0.2, 3));
  water.add_site(
      120, new LocalCoordinatesSite(120, 121, 122, {1, 0, 0}, {-1, 1, 0}, {-1, 0, 1}, {0.01, 0.02, 0.02}));
}

/// Puts the second molecule half way through a change: its charges by offsets, and a soft core round it.
void add_alchemy(WaterLattice& water) {
  OpenMM::NonbondedForce& nonbonded = water.nonbonded();
  nonbonded.addGlobalParameter("lambda", 0.5);
  nonbonded.addParticleParameterOffset("lambda", 3, 0.9, 0.02, 0.3);
  nonbonded.addExceptionParameterOffset("lambda", nonbonded.addException(3, 9, 0.1, 0.3, 0), 0.5, 0, 0.4);
  auto& soft = water.add<OpenMM::CustomNonbondedForce>("lambda*size1*size2/(0.01*lambda + r^6)");
  soft.addGlobalParameter("lambda", 0.5);
  soft.addPerParticleParameter("size");
  soft.setNonbondedMethod(OpenMM::CustomNonbondedForce::CutoffPeriodic);
  soft.setCutoffDistance(nonbonded.getCutoffDistance());
  soft.setUseLongRangeCorrection(true);
  std::set<int> others;
  for (int atom = 0; atom < nonbonded.getNumParticles(); ++atom) {
    others.insert(soft.addParticle({atom % 3 == 0 ? 0.3 : 0.1}));
  }
  for (int index = 0; index < nonbonded.getNumExceptions(); ++index) {
    std::array<int, 2> pair{};
    std::array<double, 3> unused{};
    nonbonded.getExceptionParameters(index, pair[0], pair[1], unused[0], unused[1], unused[2]);
    soft.addExclusion(pair[0], pair[1]);
  }
  soft.addInteractionGroup({3, 4, 5}, others);
}

/// Moves the oxygens' Lennard-Jones into a table, and gives the hydrogens a little.
void tabulate(WaterLattice& water) {
  OpenMM::NonbondedForce& nonbonded = water.nonbonded();
  auto& table = water.add<OpenMM::CustomNonbondedForce>("a(type1,type2)/r^12 - b(type1,type2)/r^6");
  const double attraction = 4 * kEpsilon * std::pow(kSigmaNm, 6);
  const double repulsion = attraction * std::pow(kSigmaNm, 6);
  table.addTabulatedFunction("a", new OpenMM::Discrete2DFunction(2, 2, {repulsion, 1e-9, 1e-9, 0}));
  table.addTabulatedFunction("b", new OpenMM::Discrete2DFunction(2, 2, {attraction, 1e-4, 1e-4, 0}));
  table.addPerParticleParameter("type");
  table.setNonbondedMethod(OpenMM::CustomNonbondedForce::CutoffPeriodic);
  table.setCutoffDistance(nonbonded.getCutoffDistance());
  table.setUseSwitchingFunction(true);
  table.setSwitchingDistance(0.4);
  table.setUseLongRangeCorrection(true);
  for (int atom = 0; atom < nonbonded.getNumParticles(); ++atom) {
    nonbonded.setParticleParameters(atom, atom % 3 == 0 ? -0.834 : 0.417, 1, 0);
    table.addParticle({atom % 3 == 0 ? 0.0 : 1.0});
    table.addExclusion(atom, atom - atom % 3 + (atom + 1) % 3);
  }
}

}  // namespace

KnownSystem plain_water() {
  return WaterLattice(6, 0.9, 0).finish(OpenMM::LangevinMiddleIntegrator(kKnownKelvin, 1, kStepPs));
}

KnownSystem restrained_water() {
  constexpr int kSide = 6;
  WaterLattice water(kSide, 0.6, 1);
  add_restraints(water, kSide);
  add_alchemy(water);
  water.add<OpenMM::MonteCarloBarostat>(1, kKnownKelvin, 4);
  water.add<OpenMM::CMMotionRemover>();
  return water.finish(OpenMM::LangevinMiddleIntegrator(kKnownKelvin, 1, 2 * kStepPs), true);
}

KnownSystem tabulated_water() {
  WaterLattice water(6, 0.7, 0);
  tabulate(water);
  water.add<OpenMM::CMMotionRemover>();
  OpenMM::CustomIntegrator integrator(2 * kStepPs);
  integrator.addPerDofVariable("free", 0);
  integrator.addUpdateContextState();
  integrator.addComputePerDof("v", "0.999*v + dt*f/m/2 + 0.07*gaussian/sqrt(m)");
  integrator.addComputePerDof("x", "x + dt*v");
  integrator.addComputePerDof("free", "x");
  integrator.addConstrainPositions();
  integrator.addComputePerDof("v", "v + dt*f/m/2 + (x - free)/dt");
  integrator.addConstrainVelocities();
  integrator.addGlobalVariable(kKnownEnergyVariable, 0);
  integrator.addComputeGlobal(kKnownEnergyVariable, "energy");
  return water.finish(integrator);
}

}  // namespace pleat::core
