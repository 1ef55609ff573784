// The known-answer test: a small box of water, whose answers come from OpenMM's Reference platform.
#include <cmath>
#include <numbers>

#include <openmm/HarmonicAngleForce.h>
#include <openmm/HarmonicBondForce.h>
#include <openmm/LangevinMiddleIntegrator.h>
#include <openmm/NonbondedForce.h>

#include "opening.h"
#include "tasks.h"

namespace pleat::core {
namespace {

using OpenMM::State;
using OpenMM::Vec3;

constexpr int kPerSide = 6;
constexpr int kMolecules = kPerSide * kPerSide * kPerSide;
constexpr double kSpacingNm = 0.32;
constexpr double kBoxNm = kPerSide * kSpacingNm;
// TIP3P
constexpr double kBondNm = 0.09572;
constexpr double kAngle = 104.52 * std::numbers::pi / 180;

constexpr double kKelvin = 300;
constexpr double kStepPs = 0.0005;
constexpr int kSteps = 40;
/// Every platform uses the same PME grid here, so only rounding separates them.
constexpr Tolerances kTolerances{.force = 0.5, .energy = 1};

/// Half the molecules are rigid and half are flexible, so that constraints and bonded forces both run.
std::unique_ptr<OpenMM::System> make_system() {
  auto system = std::make_unique<OpenMM::System>();
  system->setDefaultPeriodicBoxVectors({kBoxNm, 0, 0}, {0, kBoxNm, 0}, {0, 0, kBoxNm});
  auto* bonds = new OpenMM::HarmonicBondForce();
  auto* angles = new OpenMM::HarmonicAngleForce();
  auto* nonbonded = new OpenMM::NonbondedForce();
  for (OpenMM::Force* force : std::initializer_list<OpenMM::Force*>{bonds, angles, nonbonded}) {
    system->addForce(force);
  }
  nonbonded->setNonbondedMethod(OpenMM::NonbondedForce::PME);
  nonbonded->setCutoffDistance(0.9);
  nonbonded->setPMEParameters(3.2, 20, 20, 20);
  for (int molecule = 0; molecule < kMolecules; ++molecule) {
    const bool rigid = molecule % 2 == 0;
    const int oxygen = system->addParticle(15.999);
    nonbonded->addParticle(-0.834, 0.315061, 0.636386);
    for (const int hydrogen : {oxygen + 1, oxygen + 2}) {
      system->addParticle(1.008);
      nonbonded->addParticle(0.417, 1, 0);
      nonbonded->addException(oxygen, hydrogen, 0, 1, 0);
      if (rigid) {
        system->addConstraint(oxygen, hydrogen, kBondNm);
      } else {
        bonds->addBond(oxygen, hydrogen, kBondNm, 462750);
      }
    }
    nonbonded->addException(oxygen + 1, oxygen + 2, 0, 1, 0);
    if (rigid) {
      system->addConstraint(oxygen + 1, oxygen + 2, 2 * kBondNm * std::sin(kAngle / 2));
    } else {
      angles->addAngle(oxygen + 1, oxygen, oxygen + 2, kAngle, 836.8);
    }
  }
  return system;
}

/// A lattice, with each molecule turned differently.
State make_state() {
  std::vector<Vec3> positions;
  for (int molecule = 0; molecule < kMolecules; ++molecule) {
    const std::div_t row = std::div(molecule, kPerSide);
    const std::div_t layer = std::div(row.quot, kPerSide);
    const Vec3 oxygen = Vec3(row.rem, layer.rem, layer.quot) * kSpacingNm;
    const double turn = 2.4 * molecule;
    const double tilt = 0.7 * molecule;
    const Vec3 along(std::cos(turn), std::sin(turn), 0);
    const Vec3 across(-std::sin(turn) * std::cos(tilt), std::cos(turn) * std::cos(tilt), std::sin(tilt));
    positions.insert(positions.end(),
                     {oxygen, oxygen + along * kBondNm,
                      oxygen + (along * std::cos(kAngle) + across * std::sin(kAngle)) * kBondNm});
  }
  State::StateBuilder builder(0, 0);
  builder.setPeriodicBoxVectors({kBoxNm, 0, 0}, {0, kBoxNm, 0}, {0, 0, kBoxNm});
  builder.setPositions(positions);
  return builder.getState();
}

/// Right forces do not show that the integrator works: the atoms must have moved as far as warm water's do,
/// and the rigid molecules must have kept their shape.
void check_dynamics(const State& before, const State& after) {
  double squares = 0;
  for (int molecule = 0; molecule < kMolecules; ++molecule) {
    const int oxygen = 3 * molecule;
    const Vec3 moved = after.getPositions()[oxygen] - before.getPositions()[oxygen];
    squares += moved.dot(moved);
    const Vec3 bond = after.getPositions()[oxygen + 1] - after.getPositions()[oxygen];
    if (const double length = std::sqrt(bond.dot(bond));
        molecule % 2 == 0 && std::abs(length - kBondNm) > 1e-4) {
      throw WrongAnswer(kSteps, fmt::format("a constrained bond of {} nm became {:.6g} nm", kBondNm, length));
    }
  }
  // In free flight it would be 0.013 nm.
  if (const double distance = std::sqrt(squares / kMolecules); distance < 0.005 || distance > 0.03) {
    throw WrongAnswer(kSteps, fmt::format("the molecules moved {:.3g} nm, not about 0.013 nm", distance));
  }
}

}  // namespace

Ending self_test(const Session& session) {
  Model model(make_system(), OpenMM::LangevinMiddleIntegrator(kKelvin, 1, kStepPs));
  model.set_seed(1);
  StateTester tester(model, kTolerances);
  const State start = make_state();
  const auto prove = [&](Simulation& simulation, Judge /*judge*/) {
    session.client.enter(coreapi::Phase::kTesting);
    simulation.set_state(start, 0);
    simulation.draw_velocities(kKelvin, 1);
    tester.test(simulation.snapshot().state, Judge::kReference);
    simulation.advance(kSteps);
    const State end = simulation.snapshot().state;
    const Deviation deviation = tester.test(end, Judge::kReference);
    check_dynamics(start, end);
    session.journal.say("  Against Reference: force RMSE {:.3g} kJ/mol/nm, energy error {:.3g} kJ/mol",
                        deviation.force_rmse, deviation.potential_energy);
  };
  try {
    open_simulation(session, model, {}, tester, prove);
  } catch (const BadState& failure) {
    return make_ending(coreapi::Outcome::kDeviceFault,
                       fmt::format("the processor fails the known-answer test: {}", failure.what()),
                       "Undo any overclocking, and test the memory");
  }
  session.journal.say("The known-answer test passed");
  return make_ending(coreapi::Outcome::kFinished);
}

}  // namespace pleat::core
