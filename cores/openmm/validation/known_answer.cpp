#include "known_answer.h"

#include <cmath>

namespace pleat::core {
namespace {

using OpenMM::State;
using OpenMM::Vec3;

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

void check_energy_reading(Simulation& simulation) {
  const std::map<std::string, double> globals = simulation.integrator_globals();
  if (const auto read = globals.find(kKnownEnergyVariable); read != globals.end()) {
    const State state = simulation.state(State::Energy);
    if (!(std::abs(read->second - state.getPotentialEnergy()) < 0.01)) {
      throw WrongAnswer(state.getStepCount(),
                        fmt::format("the integrator read an energy of {:.6g}, not {:.6g}", read->second,
                                    state.getPotentialEnergy()));
    }
  }
}

}  // namespace

void prove_known_answer(const Session& session, const KnownSystem& known, StateTester& tester,
                        Simulation& simulation) {
  const auto steps = static_cast<int>(std::lround(0.02 / simulation.step_ps()));
  session.client.enter(coreapi::Phase::kTesting);
  simulation.set_state({known.start}, 0);
  simulation.place_virtual_sites();
  simulation.draw_velocities(kKnownKelvin, 1);
  tester.test(simulation.snapshot(), Judge::kReference);
  simulation.advance(steps);
  check_dynamics(known, simulation.state(State::Positions));
  if (simulation.identity().fast_path) {
    // In 60 fs its list is rebuilt.
    simulation.advance(2 * steps);
  }
  const Deviation deviation = tester.test(simulation.snapshot(), Judge::kReference);
  check_energy_reading(simulation);
  session.log.say("  Against Reference: force RMSE {:.3g} kJ/mol/nm, energy error {:.3g} kJ/mol",
                  deviation.force_rmse, deviation.potential_energy);
}

}  // namespace pleat::core
