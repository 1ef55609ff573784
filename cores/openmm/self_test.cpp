// The known-answer test: small boxes of water, whose answers come from OpenMM's Reference platform.
#include <cmath>

#include "known_systems.h"
#include "opening.h"
#include "plugins.h"
#include "tasks.h"

namespace pleat::core {
namespace {

using OpenMM::State;
using OpenMM::Vec3;

/// Both sides use the same PME grid, so only rounding separates them.
constexpr Tolerances kTolerances{.force = 0.5, .energy = 1};

/// Right forces do not show that the integrator works: in 20 fs the atoms must have moved as far as warm
/// water's do, and the rigid molecules must have kept their shape.
void check_dynamics(const KnownSystem& known, const State& after) {
  const double stretch = std::cbrt(after.getPeriodicBoxVolume() / known.start.getPeriodicBoxVolume());
  if (known.has_barostat != (stretch != 1) || std::abs(stretch - 1) > 0.05) {
    throw WrongAnswer(after.getStepCount(), fmt::format("the box grew by a factor of {:.6g}", stretch));
  }
  double squares = 0;
  for (int molecule = 0; molecule < known.molecules; ++molecule) {
    const int oxygen = 3 * molecule;
    const Vec3 moved = after.getPositions()[oxygen] - known.start.getPositions()[oxygen] * stretch;
    squares += moved.dot(moved);
    const Vec3 bond = after.getPositions()[oxygen + 1] - after.getPositions()[oxygen];
    if (const double length = std::sqrt(bond.dot(bond));
        molecule % 2 == 0 && std::abs(length - kKnownBondNm) > 1e-4) {
      throw WrongAnswer(after.getStepCount(),
                        fmt::format("a constrained bond of {} nm became {:.6g} nm", kKnownBondNm, length));
    }
  }
  // In free flight it would be 0.013 nm.
  if (const double distance = std::sqrt(squares / known.molecules); distance < 0.005 || distance > 0.03) {
    throw WrongAnswer(after.getStepCount(),
                      fmt::format("the molecules moved {:.3g} nm, not about 0.013 nm", distance));
  }
}

/// With 60 fs, a list of the fast path is rebuilt on the way.
void prove(const Session& session, const KnownSystem& known, StateTester& tester, Simulation& simulation) {
  const auto steps = static_cast<int>(std::lround(0.02 / simulation.step_ps()));
  session.client.enter(coreapi::Phase::kTesting);
  simulation.set_state(known.start, 0);
  simulation.place_virtual_sites();
  simulation.draw_velocities(kKnownKelvin, 1);
  tester.test(simulation.snapshot(), Judge::kReference);
  simulation.advance(steps);
  check_dynamics(known, simulation.state(State::Positions));
  if (simulation.identity().fast_path) {
    simulation.advance(2 * steps);
  }
  const Deviation deviation = tester.test(simulation.snapshot(), Judge::kReference);
  session.journal.say("  Against Reference: force RMSE {:.3g} kJ/mol/nm, energy error {:.3g} kJ/mol",
                      deviation.force_rmse, deviation.potential_energy);
}

/// The card has passed by now. If this fails, its units use OpenMM's own kernels.
void test_fast_path(const Session& session) {
  FastPathRecord record = FastPathRecord::of_card(session);
  record.forget();
  record.enter(0);
  session.journal.say("Testing the fast path:");
  try {
    for (const KnownSystem& known : {restrained_water(), tabulated_water()}) {
      StateTester tester(*known.model, kTolerances);
      Simulation simulation(*known.model, find_fast_target(session, {}));
      prove(session, known, tester, simulation);
    }
  } catch (const Unavailable& error) {
    session.journal.say("  Cannot use the fast path: {}", error.what());
  } catch (const BadState& failure) {
    session.journal.say("  The fast path fails on this card, and will not be used: {}", failure.what());
    record.condemn(failure.what());
  }
}

}  // namespace

Ending self_test(const Session& session) {
  const KnownSystem known = plain_water();
  StateTester tester(*known.model, kTolerances);
  std::string platform;
  try {
    const Proof proof = [&](Simulation& simulation, Judge /*judge*/) {
      prove(session, known, tester, simulation);
    };
    platform = open_simulation(session, *known.model, {}, tester, proof)->identity().platform;
  } catch (const BadState& failure) {
    return make_ending(coreapi::Outcome::kDeviceFault,
                       fmt::format("the processor fails the known-answer test: {}", failure.what()),
                       "Undo any overclocking, and test the memory");
  }
  tester.wait_until_ready();
  if (platform == "CUDA") {
    test_fast_path(session);
  }
  session.journal.say("The known-answer test passed");
  return make_ending(coreapi::Outcome::kFinished);
}

}  // namespace pleat::core
